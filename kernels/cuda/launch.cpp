#include "kernels/cuda/launch.hpp"

#include <algorithm>
#include <array>

namespace repro::cuda {

LaunchShape striding_over(std::int64_t items, int threads) {
  constexpr std::int64_t kMaxBlocks = 1 << 16;
  return {static_cast<int>(std::min(arith::ceil_div<std::int64_t>(items, threads), kMaxBlocks)), threads};
}

cudaError_t load_kernels(std::initializer_list<const void*> kernels) {
  for (const void* kernel : kernels) {
    cudaFuncAttributes attributes{};
    const cudaError_t status = cudaFuncGetAttributes(&attributes, kernel);
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_kernel(const void* kernel, const void* parameter, const LaunchShape& shape,
                          const Queue& queue) {
  std::array<cudaLaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (queue.overlap) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster_size > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(shape.cluster_size), 1, 1};
  }
  const cudaLaunchConfig_t config{dim3(shape.blocks, shape.layers),
                                  dim3(shape.threads),
                                  static_cast<std::size_t>(shape.shared_bytes),
                                  queue.stream,
                                  attributes.data(),
                                  count};
  return cudaLaunchKernelExC(&config, kernel, const_cast<void**>(&parameter));
}

cudaError_t launch_gemm(const GemmProblem& problem, const GemmPlan& plan, void* scratch, const Queue& queue) {
  const auto launch = plan.kernel == Kernel::wgmma ? launch_sm90 : launch_sm80;
  const auto run = [&](const GemmProblem& upright) {
    return launch(plan.swap ? upright.swapped() : upright, plan, scratch, queue);
  };
  if (plan.parts == 1) return run(problem);

  void* sums = moved_by(scratch, static_cast<std::int64_t>(plan.spill_bytes()));
  const DType dtype = problem.family == Family::f64 ? DType::f64 : DType::f32;
  GemmProblem partial = problem;
  partial.out = {problem.out.rows, problem.out.cols, {sums, dtype, problem.out.cols, 1}, {}, {}};
  partial.out.batch.stride_bytes = problem.out.rows * problem.out.cols * size_of(dtype);
  if (!problem.block_scales) partial.a.scales = partial.b.scales = {};
  const cudaError_t status = run(partial);
  return status != cudaSuccess ? status : launch_combine(sums, plan.parts, problem, queue);
}

}  // namespace repro::cuda
