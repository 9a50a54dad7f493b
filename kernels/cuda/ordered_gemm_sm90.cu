// Ordered GEMM on Hopper. Two threads load tiles by TMA; one or two warpgroups run the chains by wgmma, add
// the leaves and store. Blocks stay resident and take tiles in turn.
#include <utility>

#include "kernels/cuda/leaf_tree.cuh"
#include "kernels/cuda/sm90_chain.cuh"
#include "kernels/cuda/sm90_loader.cuh"
#include "kernels/cuda/store_bulk.cuh"

namespace repro::cuda {
namespace {

// One of the warps that multiply.
template <WgmmaTile kTile>
class Multiplier {
 public:
  __device__ __forceinline__ Multiplier(const Sm90Params& params, const ClusterPlace& place,
                                        Pipeline<kTile> pipeline, int warp, std::byte* shared)
      : params_(params),
        place_(place),
        chains_(params, pipeline, warp / 4, place.size),
        first_row_(warp / 4 * kTile.row_blocks * 64 + warp % 4 * kFragmentRows),
        staging_(shared + pipeline.staging_offset() + warp * params.staging_bytes) {}

  // It reads and writes global memory only after a stage has arrived, and so after the loaders' wait for the
  // earlier grid.
  __device__ __forceinline__ void run() {
    // A small tile first goes through the motions with no k and no rows, while its first stage is on the way.
    // That brings the epilogue's code and parameters into the caches, and saves 0.1 us.
    bool rehearsal = kTile.warpgroups == 1;
    for (std::uint32_t index = place_.cluster; index < params_.schedule.total(); rehearsal = false) {
      const BlockWork block(params_, place_, index);
      float sums[kSums];
      run_part(sums, rehearsal ? 0 : block.first_k, rehearsal ? 0 : block.end_k,
               rehearsal ? 1 : block.leaves);
      if (block.row < params_.out.rows && block.col < params_.out.cols) {
        store(sums, block,
              rehearsal ? 0 : min(std::int64_t{block.row + params_.tiles[0].rows}, params_.out.rows));
      }
      if (!rehearsal) index += place_.clusters;
    }
    if (params_.bulk_stores) ptx::wait_for_store_reads();
  }

 private:
  static constexpr int kSums = Chains<kTile>::kSums;

  __device__ __forceinline__ void run_part(float (&sums)[kSums], int first_k, int end_k, int leaves) {
    LeafTree<kSums, kTile.register_levels, kTile.warps()> tree(
        {staging_, params_.staged_levels, params_.spill, params_.spilled_levels});
    const auto leaf_steps = static_cast<int>(params_.schedule.leaf_length() / kStepDepth);
    int steps_left = arith::ceil_div(end_k - first_k, kStepDepth);
    chains_.begin_part(first_k);
    int leaf = 0;
    do {
      chains_.run_leaf(sums, min(leaf_steps, steps_left));
      steps_left -= leaf_steps;
      if (leaves == 1) break;
      // The tree shares the staging with the last tile's stores.
      if (leaf == 0) wait_for_staging();
      tree.add_leaf(sums, leaf, leaves);
    } while (++leaf < leaves);
    chains_.end_part();
    __syncwarp();
  }

  __device__ __forceinline__ void store(float (&sums)[kSums], const BlockWork& block,
                                        std::int64_t row_end) const {
    constexpr int kBlocks = kTile.row_blocks;
    const FragmentPlace place{.row = params_.tiles[0].first_loaded(block.row) + first_row_,
                              .col = params_.tiles[1].first_loaded(block.col),
                              .block_rows = 64,
                              .row_begin = block.row,
                              .row_end = row_end,
                              .col_begin = block.col};
    if constexpr (kTile.width > kMaxDirectWidth) {
      if (params_.bulk_stores) {
        apply_epilogue<kBlocks, kTile.width>(sums, params_.out, place);
        const BulkStaging staging{ptx::shared_address(staging_), params_.round_bytes};
        if (params_.input == DType::bf16) {
          store_bulk<DType::bf16, kBlocks, kTile.width>(sums, staging, params_.c_map, place);
        } else {
          store_bulk<DType::f16, kBlocks, kTile.width>(sums, staging, params_.c_map, place);
        }
        return;
      }
    }
    store_fragments<kBlocks, kTile.width>(sums, reinterpret_cast<float*>(staging_), params_.out,
                                          block.part * params_.part_stride, place);
  }

  const Sm90Params& params_;
  const ClusterPlace& place_;
  Chains<kTile> chains_;
  int first_row_;  // within the tile
  std::byte* staging_;
};

// nvcc cannot launch a kernel whose template argument is a struct, so it gets the tile's index.
template <std::size_t kIndex>
constexpr WgmmaTile kTileAt = kWgmmaTiles[kIndex];

template <std::size_t kIndex>
__global__ void __launch_bounds__(kTileAt<kIndex>.threads(), kTileAt<kIndex>.max_blocks_per_sm())
    ordered_gemm_sm90(const __grid_constant__ Sm90Params params) {
  constexpr WgmmaTile kTile = kTileAt<kIndex>;
  extern __shared__ __align__(1024) std::byte shared[];
  const ClusterPlace place(params);
  const Pipeline<kTile> pipeline(ptx::shared_address(shared), params);
  // The shuffle tells the compiler that this is the same in every lane.
  const int warp = __shfl_sync(~0U, static_cast<int>(threadIdx.x / 32), 0);

  const int operand = warp - kTile.warps();  // that this warp loads, if it is 0 or 1

  if (operand < 0) {
    if (ptx::elect_one()) pipeline.init_barriers(warp, place.size);
  } else if (operand < 2 && ptx::elect_one()) {
    ptx::prefetch_tensor_map(params.maps[operand].stage);
    if (kTile.slabs > 1) ptx::prefetch_tensor_map(params.maps[operand].slab);
  }
  if (place.size > 1) ptx::arrive_at_cluster();
  const BlockWork first(params, place, place.cluster);
  if (operand < 0) prefetch_first_lines<kTile>(params, first);
  if (place.size > 1) {
    ptx::wait_for_cluster();
  } else {
    __syncthreads();
  }

  if (operand >= 0) {
    if constexpr (kTile.warpgroups > 1) ptx::shrink_registers<40>();
    if (operand < 2 && ptx::elect_one()) Loader<kTile>(params, place, pipeline, operand).run(first);
  } else {
    if constexpr (kTile.warpgroups > 1) ptx::grow_registers<232>();
    if (params.bulk_stores && warp == 0 && ptx::elect_one()) ptx::prefetch_tensor_map(params.c_map);
    Multiplier<kTile>(params, place, pipeline, warp, shared).run();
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
  cudaError_t status = cudaSuccess;
  for (int tile = 0; tile < std::ssize(kWgmmaTiles) && status == cudaSuccess; ++tile) {
    status = cudaFuncSetAttribute(kernel_for(tile), cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  shared_bytes_per_block);
  }
  return status;
}

cudaError_t count_resident_clusters(int size, int shared_bytes_per_block, int& clusters) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {static_cast<unsigned>(size), 1, 1};
  const cudaLaunchConfig_t config{dim3(size),
                                  dim3(kWgmmaTiles[0].threads()),
                                  static_cast<std::size_t>(shared_bytes_per_block),
                                  nullptr,
                                  &attribute,
                                  1};
  return cudaOccupancyMaxActiveClusters(&clusters, kernel_for(0), &config);
}

cudaError_t launch_sm90(const KernelArguments& arguments, const GemmPlan& plan, const Queue& queue) {
  Sm90Params params{};
  const cudaError_t status = make_sm90_params(arguments, plan, params);
  if (status != cudaSuccess) return status;
  return launch_kernel(
      kernel_for(plan.tile), &params,
      {plan.blocks, kWgmmaTiles[plan.tile].threads(), wgmma_shared_bytes(plan), plan.cluster_size()}, queue);
}

}  // namespace repro::cuda
