// Each tile is estimated, stored where that decides the rounding, and recomputed elsewhere.
#include "kernels/gemm/cpu/exact_gemm.hpp"

#include "kernels/gemm/cpu/exact_estimate.hpp"
#include "kernels/gemm/cpu/exact_recompute.hpp"
#include "kernels/gemm/exact_output.hpp"

namespace repro::cpu {
namespace {

class ExactWorker {
 public:
  ExactWorker(const GemmProblem& problem, const Tiling& tiling, Target target, Pieces& memory)
      : target_(target), estimate_(problem, tiling, target, memory), recomputer_(tiling, target, memory) {}

  // Returns how many outputs were recomputed.
  std::int64_t run(const GemmProblem& tile) {
    estimate_.compute(tile);
    const Output& out = tile.out;
    const auto cols = static_cast<int>(out.cols);
    std::int64_t recomputed = 0;
    for (int row = 0; row < out.rows; ++row) {
      const ReduceOutput first = exact_output_at(out, row, 0);
      const OutputRow outputs{
          line_of<void>(out.c, row, 0, cols),
          first.bias.data != nullptr ? line_of<const void>(out.bias, row, 0, cols) : Line<const void>{},
          first.alpha, first.beta};
      int in_doubt[kMaxExactSide];
      const int doubts = kernels_for<ExactKernels>(target_).decide(estimate_.row(row), outputs, in_doubt);
      for (int i = 0; i < doubts; ++i) recomputer_.add(tile, row, in_doubt[i]);
      recomputed += doubts;
    }
    recomputer_.flush(tile);
    return recomputed;
  }

 private:
  Target target_;
  TileEstimate estimate_;
  Recomputer recomputer_;
};

}  // namespace

std::int64_t exact_gemm(const GemmProblem& problem, Target target, ThreadPool& pool) {
  // Split products keep more tiles of sums, and pass over them more often.
  const Tiling tiling(problem, pool.threads(), needs_two_words(problem) ? kMaxExactSide / 2 : kMaxExactSide);
  Pieces needed;
  const ExactWorker sized(problem, tiling, target, needed);
  const ThreadMemory memory(pool, tiling.tiles(), needed.bytes());
  std::atomic<std::int64_t> recomputed = 0;
  pool.run(tiling.tiles(), [&](std::int64_t tile, int thread) {
    Pieces pieces(memory.of(thread));
    recomputed += ExactWorker(problem, tiling, target, pieces).run(tiling.tile(tile));
  });
  return recomputed;
}

}  // namespace repro::cpu
