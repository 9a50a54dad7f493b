#include "kernels/cuda/launch.hpp"

#include <array>

namespace repro::cuda {

cudaError_t launch_kernel(const void* kernel, void* parameter, const LaunchShape& shape, const Queue& queue) {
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
  return cudaLaunchKernelExC(&config, kernel, &parameter);
}

cudaError_t launch_gemm(const GemmProblem& problem, const GemmPlan& plan, void* scratch, const Queue& queue) {
  const auto launch = plan.kernel == Kernel::wgmma ? launch_sm90 : launch_sm80;
  const auto turned = [&](const GemmProblem& upright) { return plan.swap ? upright.swapped() : upright; };
  if (plan.parts == 1) return launch({turned(problem), 0, scratch}, plan, queue);

  auto* sums = reinterpret_cast<float*>(static_cast<std::byte*>(scratch) + plan.spill_bytes());
  GemmProblem partial = problem;
  partial.out = {problem.out.rows, problem.out.cols, {sums, DType::f32, problem.out.cols, 1}, {}, {}};
  const cudaError_t status =
      launch({turned(partial), problem.out.rows * problem.out.cols, scratch}, plan, queue);
  return status != cudaSuccess ? status : launch_combine(sums, plan.parts, problem.out, queue);
}

}  // namespace repro::cuda
