// The sequence of kernels in an exact GEMM.
#pragma once

#include "kernels/gemm/cuda/common/launch.hpp"
#include "src/core/gemm/plan/exact_plan.hpp"
#include "src/core/gemm/plan/plan.hpp"

namespace repro::core {

struct ExactGemmSite {
  const Gpu& gpu;
  PlanCache& plans;
  void* scratch;
  std::uint64_t* recomputed;
  cuda::Queue queue;
};

// Stops at the first launch that fails.
cudaError_t queue_exact_gemm(const GemmProblem& problem, const ExactPlan& plan, const ExactGemmSite& site);

}  // namespace repro::core
