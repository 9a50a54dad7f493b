// The host's entry to the kernels that combine experts.
#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/experts/problem.hpp"

namespace repro::cuda {

// Loads them onto the current device, so that no later call has to.
cudaError_t prepare_experts();

cudaError_t launch_experts(const ExpertsProblem& problem, const Queue& queue);

}  // namespace repro::cuda
