// The host's entry to the kernels for Q8_0 rows.
#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/q8_0/problem.hpp"

namespace repro::cuda {

// Loads them onto the current device, so that no later call has to.
cudaError_t prepare_q8_0();

cudaError_t launch_quantise(const QuantiseProblem& problem, const Queue& queue);
cudaError_t launch_dequantise(const DequantiseProblem& problem, const Queue& queue);

}  // namespace repro::cuda
