// The sequence of kernels in an exact GEMM.
#pragma once

#include "src/core/cuda_backend.hpp"
#include "src/core/gemm/plan/exact_plan.hpp"

namespace repro::core {

void queue_exact_gemm(const GemmProblem& problem, const ExactPlan& plan, void* scratch, CudaBackend& gpu);

}  // namespace repro::core
