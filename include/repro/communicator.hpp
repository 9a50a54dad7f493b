/// @file
/// Sums and products across ranks, whose bits do not depend on the transport (docs/guide/ranks.md).
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "repro/accumulator.hpp"
#include "repro/partials.hpp"

namespace repro {

namespace core {
class Collectives;
}

/// The settings of a Communicator. They must be the same on every rank.
struct CommunicatorOptions {
  /// Each call first compares its sizes, types and options with those of the other ranks. If they differ, or
  /// some rank's arguments are wrong, it fails on all of them. On a GPU that waits for the stream.
  bool check_agreement = false;
  /// The memory that messages pass through, piece by piece. It changes no bit. Zero chooses a size; any other
  /// must be at least 2 KiB for each rank.
  std::size_t buffer_bytes = 0;
};

/// The ranks of an MPI or NCCL communicator: repro/mpi.hpp and repro/nccl.hpp make one. Views are in the
/// memory of its context, which must outlive it.
///
/// On a GPU, `all_reduce` of a vector, `reduce_scatter` and `gemm` only queue work, so they can be captured
/// in a CUDA graph. The other collective calls wait for the stream.
///
/// Every rank must make the same calls in the same order, one at a time. A failure of the transport throws
/// `transport_error`, and leaves the call's output undefined.
class Communicator {
 public:
  /// For the transports. Use `mpi_communicator` or `nccl_communicator`.
  explicit Communicator(std::unique_ptr<core::Collectives> collectives);
  /// A communicator can be moved, but not copied.
  Communicator(Communicator&&) noexcept;
  /// Takes over the other's ranks and buffer.
  Communicator& operator=(Communicator&&) noexcept;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  /// This rank's number, from 0.
  [[nodiscard]] int rank() const;
  /// How many ranks there are.
  [[nodiscard]] int ranks() const;

  /// Replaces each element of x, which is contiguous, by its sum over the ranks. Ordered mode adds adjacent
  /// ranks, then pairs of pairs, in f32 (f64 for f64). Either mode rounds into x's type once.
  void all_reduce(const VectorView& x, const ReduceOptions& options = {});

  /// The same for this rank's slice of x alone, which it returns. Slices have ceil(size / ranks) elements;
  /// the last ones may be short or empty. The rest of x is left as it was.
  VectorView reduce_scatter(const VectorView& x, const ReduceOptions& options = {});

  /// Gives every rank the c that `repro::gemm` gives for the whole K. a and b are as `gemm_partial` takes
  /// them, and c is dense and row-major. The old c, the bias and any scales that do not vary along K must be
  /// the same on every rank.
  void gemm(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c, std::int64_t whole_k,
            const GemmOptions& options);

  /// Merges each accumulator, which is in host memory, with those at its index on the other ranks.
  void all_reduce(std::span<Accumulator> sums);

  /// The exact sum of all the ranks' shards, which may have any sizes.
  [[nodiscard]] Accumulator sum(const ConstVectorView& x);
  /// The exact sum of x[i] * y[i] over all the ranks' shards.
  [[nodiscard]] Accumulator dot(const ConstVectorView& x, const ConstVectorView& y);

  /// Throws `invalid_argument` on every rank unless all of them pass the same text.
  void check_agreement(std::string_view text);

  /// Returns when the queued work is done. Unlike a wait for the stream, it throws if the transport fails.
  void wait();

 private:
  friend class core::Collectives;

  std::unique_ptr<core::Collectives> collectives_;
};

}  // namespace repro
