#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/scatter/problem.hpp"

namespace repro::cuda {

// A destination with more source rows than this is a crowd, and gets whole blocks.
inline constexpr int kMaxSmallGroup = 32;

// Two buffers of items, the count of the crowds, and their list, of 8 bytes each.
inline std::size_t scatter_scratch_bytes(const ScatterProblem& problem) {
  return 8 * (2 * problem.indices.size + 1 + problem.indices.size / kMaxSmallGroup);
}

cudaError_t prepare_scatter_add();
cudaError_t launch_scatter_add(const ScatterProblem& problem, int sms, void* scratch, const Queue& queue);

cudaError_t prepare_expert_sort();
cudaError_t launch_expert_sort(const ExpertSortProblem& problem, const Queue& queue);

}  // namespace repro::cuda
