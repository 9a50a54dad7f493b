// The host's entry to the reduction kernels.
#pragma once

#include "kernels/arith/dispatch.hpp"
#include "kernels/cuda/launch.hpp"
#include "kernels/reduce/cuda/plan.hpp"

namespace repro::cuda {

inline cudaError_t load_reduce_kernels(const void* (*kernel_for)(DType input, bool products)) {
  for (const DType input : arith::kAllTypes) {
    for (const bool products : {false, true}) {
      cudaFuncAttributes attributes{};
      const cudaError_t status = cudaFuncGetAttributes(&attributes, kernel_for(input, products));
      if (status != cudaSuccess) return status;
    }
  }
  return cudaSuccess;
}

// These load the kernels onto the current device, so that no later call has to.
cudaError_t prepare_ordered_reduce();
cudaError_t prepare_exact_reduce();

// `scratch` is 16-byte aligned and as large as the plan needs.
cudaError_t launch_ordered_reduce(const ReduceProblem& problem, const ReducePlan& plan, void* scratch,
                                  const Queue& queue);

// Adds the results that were in doubt to `recomputed`, unless it is null.
cudaError_t launch_exact_reduce(const ReduceProblem& problem, const ReducePlan& plan, void* scratch,
                                std::uint64_t* recomputed, const Queue& queue);

// Sums a problem's one row in integers, and waits for the stream. `scratch` holds a SharedRow.
cudaError_t fetch_exact_sum(const ReduceProblem& problem, int blocks, void* scratch, cudaStream_t stream,
                            ExactSum& sum);

}  // namespace repro::cuda
