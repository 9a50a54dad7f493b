// What the C functions of whole products share with those of products across ranks.
#pragma once

#include "repro/gemm.hpp"
#include "src/capi/boundary.hpp"

namespace repro::capi {

struct DenseProduct {
  MatrixView a, b, c;
  GemmOptions options;
};

// Refuses any other form.
DenseProduct read_dense_product(const repro_gemm_args* callers);

GemmOptions options_of(const repro_combine_partials_args& args);
MatrixBatch batch_of(const MatrixView& first, const repro_batch& batch);

inline std::int64_t split_k_from(std::int64_t split_k) { return split_k == 0 ? 1 : split_k; }

// Either address may be null.
void store(const ScratchSize& size, std::uint64_t* minimum_bytes, std::uint64_t* preferred_bytes);

}  // namespace repro::capi
