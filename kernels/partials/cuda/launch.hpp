// The host's entry to the kernels that add the ranks' partials.
#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/partials/problem.hpp"

namespace repro::cuda {

// Loads them onto the current device, so that no later call has to.
cudaError_t prepare_combine_partials();

cudaError_t launch_combine_partials(const CombineProblem& problem, int sms, const Queue& queue);

}  // namespace repro::cuda
