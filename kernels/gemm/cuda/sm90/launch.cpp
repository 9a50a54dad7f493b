#include "kernels/gemm/cuda/sm90/params.hpp"

namespace repro::cuda {

TileKernels hopper_kernels_for(int tile) {
  switch (kHopperTiles[tile].family) {
    case Family::tf32: return sm90_kernels<Family::tf32>(tile);
    case Family::fp8: return sm90_kernels<Family::fp8>(tile);
    case Family::int8: return sm90_kernels<Family::int8>(tile);
    case Family::f32: return sm90_kernels<Family::f32>(tile);
    case Family::f64: return sm90_kernels<Family::f64>(tile);
    default: return sm90_kernels<Family::half>(tile);
  }
}

cudaError_t prepare_sm90(int shared_bytes_per_block) {
  cudaError_t status = cudaSuccess;
  for (int tile = 0; tile < std::ssize(kHopperTiles) && status == cudaSuccess; ++tile) {
    const auto [general, plain] = hopper_kernels_for(tile);
    status = load_kernels({general, plain}, shared_bytes_per_block);
  }
  return status;
}

cudaError_t count_resident_clusters(int size, int shared_bytes_per_block, cudaStream_t stream,
                                    int& clusters) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {static_cast<unsigned>(size), 1, 1};
  const cudaLaunchConfig_t config{dim3(size),
                                  dim3(kHopperTiles[0].threads()),
                                  static_cast<std::size_t>(shared_bytes_per_block),
                                  stream,
                                  &attribute,
                                  1};
  return cudaOccupancyMaxActiveClusters(&clusters, hopper_kernels_for(0).general, &config);
}

cudaError_t launch_sm90(const GemmProblem& problem, const GemmPlan& plan, void* spill, const Queue& queue) {
  Sm90Params params{};
  const cudaError_t status = make_sm90_params(problem, plan, spill, params);
  if (status != cudaSuccess) return status;
  const auto [general, plain] = hopper_kernels_for(plan.tile);
  return launch_kernel(
      is_plain_layer(problem, params) ? plain : general, &params,
      {plan.blocks, kHopperTiles[plan.tile].threads(), hopper_shared_bytes(plan), plan.cluster_size()},
      queue);
}

}  // namespace repro::cuda
