// Ordered GEMM on Hopper. One thread loads tiles by TMA; one or two warpgroups run the chains by wgmma, add the
// leaves and store. Blocks stay resident and take tiles in turn.
#include <utility>

#include "kernels/cuda/leaf_tree.cuh"
#include "kernels/cuda/sm90_chain.cuh"
#include "kernels/cuda/sm90_loader.cuh"
#include "kernels/cuda/store_bulk.cuh"

namespace repro::cuda {
namespace {

template <WgmmaTile kTile>
__device__ __forceinline__ void store_tile(float (&sums)[Chains<kTile>::kSums], const Sm90Params& params,
                                           const BlockWork& block, int warp, std::byte* staging) {
  constexpr int kBlocks = kTile.row_blocks;
  const FragmentPlace place{block.row + warp / 4 * kBlocks * 64 + warp % 4 * kFragmentRows, block.col,
                            min(std::int64_t{block.row + params.plan.rows}, params.out.rows), 64};
  if constexpr (kTile.width >= 64) {
    if (params.bulk_stores) {
      apply_epilogue<kBlocks, kTile.width>(sums, params.out, block.col);
      const ptx::SharedAddress boxes = ptx::shared_address(staging);
      if (params.input == DType::bf16) {
        store_bulk<DType::bf16, kBlocks, kTile.width>(sums, boxes, params.plan.staging_bytes, params.c_map, place);
      } else {
        store_bulk<DType::f16, kBlocks, kTile.width>(sums, boxes, params.plan.staging_bytes, params.c_map, place);
      }
      return;
    }
  }
  store_fragments<kBlocks, kTile.width>(sums, reinterpret_cast<float*>(staging), params.out,
                                        block.work.part * params.part_stride, place);
}

template <WgmmaTile kTile>
__device__ __forceinline__ void multiply_all_tiles(const Sm90Params& params, const ClusterPlace& place,
                                                   Pipeline<kTile> pipeline, int warp, std::byte* staging) {
  constexpr int kSums = Chains<kTile>::kSums;
  const Schedule& schedule = params.schedule;
  Chains<kTile> chains(params, pipeline, warp / 4, place.size);
  if (params.plan.trigger != 3) ptx::let_next_grid_start();

  // These warps touch global memory only after a stage has arrived, and so after the loader's wait for the
  // earlier grid.
  for (std::uint32_t index = place.cluster; index < schedule.total; index += place.clusters) {
    const BlockWork block(params, place, index);
    LeafTree<kSums, kTile.register_levels, 32 * kTile.warps()> tree(static_cast<float4*>(params.spill),
                                                                    params.plan.spilled_levels);
    const int leaves = block.end_leaf - block.first_leaf;
    const int leaf_steps = static_cast<int>(schedule.leaves.length) / kStepDepth;
    int steps_left = arith::ceil_div(block.end_k - block.first_k, kStepDepth);
    float sums[kSums];
    chains.begin_part(block.first_k);
    int leaf = 0;
    do {
      chains.run_leaf(sums, min(leaf_steps, steps_left));
      steps_left -= leaf_steps;
      if (leaves > 1) tree.add_leaf(sums, leaf, leaves);
    } while (++leaf < leaves);
    chains.end_part();
    store_tile<kTile>(sums, params, block, warp, staging);
  }
  if (params.bulk_stores) ptx::wait_for_store_reads<0>();
}

// nvcc cannot launch a kernel whose template argument is a struct, so it gets the tile's index.
template <std::size_t kIndex>
constexpr WgmmaTile kTileAt = kWgmmaTiles[kIndex];

template <std::size_t kIndex>
__global__ void __launch_bounds__(kTileAt<kIndex>.threads(), kTileAt<kIndex>.max_blocks_per_sm())
    ordered_gemm_sm90(const __grid_constant__ Sm90Params params) {
  constexpr WgmmaTile kTile = kTileAt<kIndex>;
  extern __shared__ __align__(1024) std::byte shared[];
  const ClusterPlace place(params.plan);
  const Pipeline<kTile> pipeline(ptx::shared_address(shared), params.plan);
  // The shuffle tells the compiler that this is the same in every lane.
  const int warp = __shfl_sync(~0U, static_cast<int>(threadIdx.x / 32), 0);

  if (warp == kTile.warps() && ptx::elect_one()) {
    ptx::prefetch_tensor_map(params.a.slab_limit > 0 ? params.a_maps.slabs : params.a_maps.flat);
    ptx::prefetch_tensor_map(params.b.slab_limit > 0 ? params.b_maps.slabs : params.b_maps.flat);
    if (params.bulk_stores) ptx::prefetch_tensor_map(params.c_map);
  }
  pipeline.init_barriers(place.size);
  __syncthreads();
  if (place.size > 1) ptx::sync_cluster();

  if (warp >= kTile.warps()) {
    if constexpr (kTile.warpgroups > 1) ptx::shrink_registers<40>();
    if (warp == kTile.warps() && ptx::elect_one()) load_all_tiles<kTile>(params, place, pipeline);
  } else {
    if constexpr (kTile.warpgroups > 1) ptx::grow_registers<232>();
    multiply_all_tiles<kTile>(params, place, pipeline, warp,
                              shared + pipeline.staging_offset() + warp * params.plan.staging_bytes);
  }
}

const void* kernel_for(int tile) {
  static const auto kernels = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{reinterpret_cast<const void*>(ordered_gemm_sm90<kIndex>)...};
  }(std::make_index_sequence<kWgmmaTiles.size()>());
  return kernels[tile];
}

}  // namespace

cudaError_t prepare_sm90(int shared_bytes_per_block) {
  cudaError_t status = find_tensor_map_encoder();
  for (int tile = 0; tile < std::ssize(kWgmmaTiles) && status == cudaSuccess; ++tile) {
    status = cudaFuncSetAttribute(kernel_for(tile), cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes_per_block);
  }
  return status;
}

cudaError_t count_resident_clusters(int size, int shared_bytes_per_block, int& clusters) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {static_cast<unsigned>(size), 1, 1};
  const cudaLaunchConfig_t config{
      dim3(size), dim3(kWgmmaTiles[0].threads()), static_cast<std::size_t>(shared_bytes_per_block), nullptr, &attribute, 1};
  return cudaOccupancyMaxActiveClusters(&clusters, kernel_for(0), &config);
}

cudaError_t launch_sm90(const KernelArguments& arguments, const GemmPlan& plan, const Queue& queue) {
  Sm90Params params{};
  const cudaError_t status = make_sm90_params(arguments, plan, params);
  if (status != cudaSuccess) return status;
  return launch_kernel(kernel_for(plan.tile), &params,
                       {plan.blocks, kWgmmaTiles[plan.tile].threads(), wgmma_shared_bytes(plan), plan.cluster_size()},
                       queue);
}

}  // namespace repro::cuda
