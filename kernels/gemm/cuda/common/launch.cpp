#include "kernels/gemm/cuda/common/launch.hpp"

namespace repro::cuda {

cudaError_t launch_gemm(const GemmProblem& problem, const GemmPlan& plan, void* scratch, const Queue& queue) {
  const auto run = [&](const GemmProblem& upright) {
    const GemmProblem& turned = plan.swap ? upright.swapped() : upright;
    switch (plan.kernel) {
      case Kernel::hopper: return launch_sm90(turned, plan, scratch, queue);
      case Kernel::portable: return launch_portable(turned, plan, scratch, queue);
    }
    return cudaErrorInvalidValue;
  };
  if (plan.parts == 1) return run(problem);

  void* sums = moved_by(scratch, static_cast<std::int64_t>(plan.spill_bytes()));
  const DType dtype = problem.family == Family::f64 ? DType::f64 : DType::f32;
  GemmProblem partial = problem;
  partial.out = {problem.out.rows, problem.out.cols, {sums, dtype, problem.out.cols, 1}, {}, {}};
  partial.out.batch.stride_bytes = problem.out.rows * problem.out.cols * size_of(dtype);
  if (!problem.block_scales) partial.a.scales = partial.b.scales = {};
  const cudaError_t status = run(partial);
  return status != cudaSuccess ? status : launch_finish_parts(sums, plan.parts, problem, queue);
}

}  // namespace repro::cuda
