// The host's entry to the kernels on rows.
#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/rows/cuda/plan.hpp"
#include "kernels/rows/problem.hpp"

namespace repro::cuda {

// Loads the kernels onto the current device, so that no later call has to.
cudaError_t prepare_rows();

// The plan's blocks must number less than 2^31.
cudaError_t launch_rows(const RowsProblem& problem, const RowsPlan& plan, const Queue& queue);

}  // namespace repro::cuda
