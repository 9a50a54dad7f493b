// The host's entry to the elementwise kernels.
#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/elementwise/problem.hpp"

namespace repro::cuda {

// These load the kernels onto the current device, so that no later call has to.
cudaError_t prepare_elementwise();
cudaError_t prepare_rope();
cudaError_t prepare_gather();

cudaError_t launch_elementwise(const ElementwiseProblem& problem, int sms, const Queue& queue);
cudaError_t launch_rope(const RopeProblem& problem, const Queue& queue);
cudaError_t launch_gather(const GatherProblem& problem, const Queue& queue);

}  // namespace repro::cuda
