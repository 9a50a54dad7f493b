// How a GPU shares out prefix sums, variances and vector norms. No choice changes a bit.
#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/rows/problem.hpp"

namespace repro::cuda {

inline constexpr int kStatisticsThreads = 256;
inline constexpr int kStatisticsRun = 8;  // the elements that a thread takes in a round
// Or so many, for a variance or norm in f32 of 16-bit rows that are whole, aligned runs.
inline constexpr int kWideStatisticsRun = 32;

// A team of threads takes a segment of a row in rounds. Where a row has several segments, a team is a whole
// block, `rounds` is a power of two, and each sum is a kernel, which leaves the segments' sums in scratch.
struct StatisticsPlan {
  int team = 1;      // a power of two
  int segments = 1;  // at most one for each thread of a block
  std::int64_t rounds = 1;
  int run = kStatisticsRun;

  [[nodiscard]] std::int64_t blocks(std::int64_t rows) const {
    return arith::ceil_div<std::int64_t>(rows, kStatisticsThreads / team) * segments;
  }
  [[nodiscard]] std::size_t scratch_bytes(std::int64_t rows) const {
    return segments == 1 ? 0 : 2 * sizeof(double) * rows * segments;
  }
};

cudaError_t prepare_statistics();

cudaError_t launch_statistics(const RowsProblem& problem, const StatisticsPlan& plan, void* scratch,
                              const Queue& queue);

}  // namespace repro::cuda
