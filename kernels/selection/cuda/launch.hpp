#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/selection/problem.hpp"

namespace repro::cuda {

// ---- Selecting, which needs no scratch and takes no f64

inline constexpr int kMaxWarpSelectLength = 512;
inline constexpr int kMaxWarpSelected = 32;
inline constexpr int kRankThreads = 1024;  // also the greatest k of `launch_block_select`
inline constexpr int kMaxRankBlocks = 8;

cudaError_t prepare_selection();

cudaError_t launch_warp_select(const TopKProblem& problem, const Queue& queue);
// A row has a cluster of `blocks`, a power of two.
cudaError_t launch_block_select(const TopKProblem& problem, int blocks, const Queue& queue);
cudaError_t launch_sample(const SampleProblem& problem, int blocks, const Queue& queue);

// ---- Sorting

inline constexpr int kSortTile = 2048;  // what a block sorts

inline std::size_t sort_bytes_per_row(const TopKProblem& problem) {
  const std::size_t item_bytes = problem.x.dtype == DType::f64 ? 16 : 8;
  return problem.length <= kSortTile ? 0 : 2 * item_bytes * problem.length;
}

cudaError_t prepare_sort();

// The scratch has room for `batch_rows`, which are sorted at once.
cudaError_t launch_sort(const TopKProblem& problem, std::int64_t batch_rows, void* scratch,
                        const Queue& queue);

// Fills `sorted` with the indices' `destination_item`s, in order. `spare` is as long. It also clears a
// counter, which saves the caller a launch.
cudaError_t launch_index_sort(const ConstIndexView& indices, std::int64_t destinations, std::uint64_t* sorted,
                              std::uint64_t* spare, int* counter, const Queue& queue);

}  // namespace repro::cuda
