/// @file
/// A matrix product whose K is shared among ranks, with the bits that it has on one device
/// (docs/guide/ranks.md). These calls move nothing between ranks, so they work with any transport.
#pragma once

#include <cstdint>

#include "repro/gemm.hpp"

namespace repro {

/// One rank's place in a product.
struct Shard {
  std::int64_t k = 0;  ///< The K of the whole product.
  int rank = 0;        ///< This rank's number, from 0.
  int ranks = 1;       ///< How many ranks share K. It must divide `split_k`.
};

/// A range of positions along K.
struct KRange {
  std::int64_t begin = 0;  ///< The first k.
  std::int64_t end = 0;    ///< One past the last.

  /// How many there are.
  [[nodiscard]] constexpr std::int64_t size() const { return end - begin; }
};

/// The columns of a, and rows of b, that this rank holds. The last ranks may get fewer, or none. If the ranks
/// do not divide `split_k`, the error says which counts would.
KRange k_range(const Shard& shard, DType a, DType b, std::int64_t split_k);

/// The type of the partials of such inputs: f64 for f64, i32 for i8, and otherwise f32.
DType partial_dtype(DType input);

/// This rank's subtree of the product. a and b are its range of K, and so are block scales. `partial` is
/// M x N, of `partial_dtype`.
///
/// `options` are the whole product's, in ordered mode. Alpha, beta, the bias and scales that do not vary
/// along K are left to `combine_partials`. As with `gemm`, a GPU only queues it, and a refused call writes
/// nothing.
void gemm_partial(const Context& context, const ConstMatrixView& a, const ConstMatrixView& b,
                  const MatrixView& partial, const Shard& shard, const GemmOptions& options);

/// As `gemm_scratch_size`.
ScratchSize gemm_partial_scratch_size(const Context& context, const ConstMatrixView& a,
                                      const ConstMatrixView& b, const ConstMatrixView& partial,
                                      const Shard& shard, const GemmOptions& options);

/// Finishes the tree over the ranks' partials, in the order of the ranks, and applies the scales and the
/// epilogue. With the options that `gemm_partial` had, c gets the bits of `gemm` on the whole K.
///
/// It is also the local step of an all-reduce. So there may be from 1 to 65536 partials, of f16 and bf16 too,
/// and c may be one of them. Exact mode rounds their sum once, and takes no scales and no epilogue.
///
/// As with `gemm`, a GPU only queues it, and a refused call writes nothing. It needs no scratch.
void combine_partials(const Context& context, const ConstMatrixBatch& partials, const MatrixView& c,
                      const GemmOptions& options = {});

}  // namespace repro
