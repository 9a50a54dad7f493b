#include "kernels/gemm/cuda/sm90/params.hpp"

namespace repro::cuda {

const void* wgmma_kernel_for(int tile) {
  switch (kWgmmaTiles[tile].family) {
    case Family::tf32: return sm90_kernel<Family::tf32>(tile);
    case Family::fp8: return sm90_kernel<Family::fp8>(tile);
    case Family::int8: return sm90_kernel<Family::int8>(tile);
    default: return sm90_kernel<Family::half>(tile);
  }
}

cudaError_t prepare_sm90(int shared_bytes_per_block) {
  cudaError_t status = cudaSuccess;
  for (int tile = 0; tile < std::ssize(kWgmmaTiles) && status == cudaSuccess; ++tile) {
    status = load_kernels({wgmma_kernel_for(tile)}, shared_bytes_per_block);
  }
  return status;
}

cudaError_t count_resident_clusters(int size, int shared_bytes_per_block, cudaStream_t stream,
                                    int& clusters) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {static_cast<unsigned>(size), 1, 1};
  const cudaLaunchConfig_t config{dim3(size),
                                  dim3(kWgmmaTiles[0].threads()),
                                  static_cast<std::size_t>(shared_bytes_per_block),
                                  stream,
                                  &attribute,
                                  1};
  return cudaOccupancyMaxActiveClusters(&clusters, wgmma_kernel_for(0), &config);
}

cudaError_t launch_sm90(const GemmProblem& problem, const GemmPlan& plan, void* spill, const Queue& queue) {
  Sm90Params params{};
  const cudaError_t status = make_sm90_params(problem, plan, spill, params);
  if (status != cudaSuccess) return status;
  return launch_kernel(
      wgmma_kernel_for(plan.tile), &params,
      {plan.blocks, kWgmmaTiles[plan.tile].threads(), wgmma_shared_bytes(plan), plan.cluster_size()}, queue);
}

}  // namespace repro::cuda
