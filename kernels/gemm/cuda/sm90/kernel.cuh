// Ordered GEMM on Hopper's tensor cores. Two threads load tiles by TMA; one or two warpgroups run the chains
// by wgmma, add the runs and store. Blocks stay resident and take tiles in turn.
#pragma once

#include <utility>

#include "kernels/gemm/cuda/common/fragment_scales.cuh"
#include "kernels/gemm/cuda/common/run_tree.cuh"
#include "kernels/gemm/cuda/sm90/fp8_chain.cuh"
#include "kernels/gemm/cuda/sm90/loader.cuh"
#include "kernels/gemm/cuda/sm90/store_bulk.cuh"
#include "kernels/gemm/cuda/sm90/store_pieces.cuh"

namespace repro::cuda {

// One of the warps that multiply.
template <WgmmaTile kTile>
class Multiplier {
 public:
  __device__ __forceinline__ Multiplier(const Sm90Params& params, const ClusterPlace& place,
                                        Pipeline<kTile> pipeline, int warp, std::byte* shared)
      : params_(params),
        place_(place),
        chains_({params, pipeline, warp / 4, place.size}, shared),
        first_row_(warp / 4 * kTile.row_blocks * 64 + warp % 4 * kFragmentRows),
        staging_(shared + pipeline.staging_offset() + warp * params.staging_bytes) {}

  // It stores only after a stage has arrived, and so after the loaders' wait for the earlier grid. Where a
  // part may have no stage, the whole block `waits_early`.
  __device__ __forceinline__ void run(BlockWork block) {
    // A small tile first goes through the motions with no k and no rows, while its first stage is on the way.
    // That brings the epilogue's code and parameters into the caches, and saves 0.1 us.
    for (bool rehearsal = kTile.warpgroups == 1; block.exists; rehearsal = false) {
      const PartRange range(params_, block.part);
      if (is_idle(block)) {
        chains_.stages().skip(arith::ceil_div(range.end_k, kTile.slabs * kTile.slab_depth()));
        block.advance(params_, place_);
        continue;
      }
      FragmentScales<kBlocks, kTile.width> scales;
      if (is_scaled() && !rehearsal) {
        ptx::wait_for_earlier_grid();
        scales.load(params_.scales[0].of(block.product), params_.scales[1].of(block.product),
                    place_of(block, false));
      }
      const auto store = prepare_store(block, rehearsal);
      Sum sums[kSums];
      chains_.begin_part(rehearsal ? 0 : range.first_k, block.col);
      run_part(sums, rehearsal ? kPastTheLastRun : range.first_run, rehearsal ? 1 : range.runs);
      if (block.row < block.row_end && block.col < block.col_end) {
        float values[kSums];
        to_reals(sums, values, params_.out.c.dtype, params_.moduli, block.product);
        if (is_scaled()) scales.apply(values);
        store(values);
      }
      if (!rehearsal) block.advance(params_, place_);
    }
    if (params_.bulk_stores) ptx::wait_for_store_reads();
  }

 private:
  static constexpr Family kFamily = kTile.family;
  static constexpr int kBlocks = kTile.row_blocks;
  using TileChains = std::conditional_t<kFamily == Family::fp8, Fp8Chains<kTile>, Chains<kTile>>;
  using Sum = SumOf<kFamily>;
  static constexpr int kSums = StageConsumer<kTile>::kSums;
  static constexpr std::uint32_t kPastTheLastRun = INT32_MAX;

  [[nodiscard]] __device__ __forceinline__ bool is_scaled() const {
    return element_bytes(kFamily) == 1 && params_.scales_after_tree;
  }

  // The end of a group may leave a warpgroup with no rows.
  [[nodiscard]] __device__ __forceinline__ bool is_idle(const BlockWork& block) const {
    return kTile.warpgroups > 1 && params_.groups.exist() &&
           (params_.tiles[0].first_loaded(block.row) + first_row_ / 64 * 64 >= block.row_end ||
            block.col >= block.col_end);
  }

  [[nodiscard]] __device__ __forceinline__ FragmentPlace place_of(const BlockWork& block,
                                                                  bool rehearsal) const {
    return {.row = params_.tiles[0].first_loaded(block.row) + first_row_,
            .col = params_.tiles[1].first_loaded(block.col),
            .block_rows = 64,
            .row_begin = block.row,
            .row_end = rehearsal ? 0 : min(block.row + params_.tiles[0].rows, block.row_end),
            .col_begin = block.col,
            .col_end = block.col_end};
  }

  [[nodiscard]] __device__ __forceinline__ int steps_of(std::uint32_t run) const {
    const std::uint32_t depth = params_.schedule.first_k(run + 1) - params_.schedule.first_k(run);
    return static_cast<int>((depth + kTile.step_depth() - 1) / kTile.step_depth());
  }

  __device__ __forceinline__ void run_part(Sum (&sums)[kSums], std::uint32_t first_run, int runs) {
    if constexpr (kFamily == Family::int8) {
      chains_.run_chain(sums, steps_of(first_run));
    } else {
      RunTree<float, kSums, kTile.register_levels, kTile.warps()> tree(
          {staging_, params_.staged_levels, params_.spill, params_.spilled_levels});
      int run = 0;
      do {
        chains_.run_chain(sums, steps_of(first_run + run));
        if (runs == 1) break;
        // The tree shares the staging with the last tile's stores.
        if (run == 0) wait_for_staging();
        tree.add_run(sums, run, runs);
      } while (++run < runs);
    }
    chains_.stages().end_part();
    __syncwarp();
  }

  // Returns what stores the block's sums. A narrow tile has registers to spare for their addresses.
  [[nodiscard]] __device__ __forceinline__ auto prepare_store(const BlockWork& block, bool rehearsal) const {
    const auto matrix = static_cast<int>(params_.schedule.output_of(block.product, block.part));
    if constexpr (kTile.width <= kMaxDirectWidth) {
      return DirectStore<kFamily, kTile.width>(params_.out.at(matrix), place_of(block, rehearsal));
    } else {
      return [=, this, &block](float(&sums)[kSums]) { store_wide(sums, matrix, place_of(block, rehearsal)); };
    }
  }

  __device__ __forceinline__ void store_wide(float (&sums)[kSums], int matrix,
                                             const FragmentPlace& place) const {
    const Output out = params_.out.at(matrix);
    if (params_.bulk_stores) {
      apply_epilogue<kFamily, kBlocks, kTile.width>(sums, out, place);
      const BulkStaging staging{ptx::shared_address(staging_), params_.round_bytes};
      const BulkTarget target{params_.c_map, matrix, params_.groups.exist()};
      if (params_.turned_stores) {
        store_bulk_turned<kBlocks, kTile.width>(sums, out.c.dtype, staging, target, place);
      } else if (out.c.dtype == DType::bf16) {
        store_bulk<DType::bf16, kBlocks, kTile.width>(sums, staging, target, place);
      } else if (out.c.dtype == DType::f16) {
        store_bulk<DType::f16, kBlocks, kTile.width>(sums, staging, target, place);
      } else if (kFamily == Family::int8 && out.c.dtype == DType::i8) {
        if constexpr (kFamily == Family::int8 && fills_bulk_lines(kTile.width, 1))
          store_bulk<DType::i8, kBlocks, kTile.width>(sums, staging, target, place);
      } else {
        store_bulk<DType::f32, kBlocks, kTile.width>(sums, staging, target, place);
      }
      return;
    }
    auto* staging = reinterpret_cast<float*>(staging_);
    if constexpr (kTile.takes_piece_stores()) {
      if (params_.piece_stores) {
        if (out.c.dtype == DType::f32) return PieceStore<4, kBlocks, kTile.width>(out, place, staging)(sums);
        return PieceStore<2, kBlocks, kTile.width>(out, place, staging)(sums);
      }
    }
    store_fragments<kFamily, kBlocks, kTile.width>(sums, staging, out, place);
  }

  const Sm90Params& params_;
  const ClusterPlace& place_;
  TileChains chains_;
  int first_row_;  // within the tile
  std::byte* staging_;
};

// nvcc cannot launch a kernel whose template argument is a struct, so it gets the tile's index.
template <std::size_t kIndex>
constexpr WgmmaTile kWgmmaTileAt = kWgmmaTiles[kIndex];

template <std::size_t kIndex>
__global__ void __launch_bounds__(kWgmmaTileAt<kIndex>.threads(), kWgmmaTileAt<kIndex>.max_blocks_per_sm())
    ordered_gemm_sm90(const __grid_constant__ Sm90Params params) {
  constexpr WgmmaTile kTile = kWgmmaTileAt<kIndex>;
  extern __shared__ __align__(1024) std::byte shared[];
  const ClusterPlace place(params);
  const Pipeline<kTile> pipeline(ptx::shared_address(shared), params);
  const bool block_scales = kTile.family == Family::fp8 && params.block_scales;
  // The shuffle tells the compiler that this is the same in every lane.
  const int warp = __shfl_sync(~0U, static_cast<int>(threadIdx.x / 32), 0);

  // That this warp loads, if it is 0 or 1. 2 and 3 stand for their scales.
  const int operand = warp - kTile.warps();

  if (operand < 0) {
    if (ptx::elect_one()) pipeline.init_barriers(warp, place.size, block_scales);
  } else if (operand < 2 && ptx::elect_one()) {
    ptx::prefetch_tensor_map(params.maps[operand].stage);
    if (kTile.slabs > 1) ptx::prefetch_tensor_map(params.maps[operand].slab);
  }
  if (place.size > 1) ptx::arrive_at_cluster();
  if (params.waits_early) ptx::wait_for_earlier_grid();
  const BlockWork first(params, place);
  if (place.size > 1) {
    ptx::wait_for_cluster();
  } else {
    __syncthreads();
  }

  if (operand >= 0) {
    if constexpr (kTile.warpgroups > 1) ptx::shrink_registers<kTile.loader_registers()>();
    if (operand < 2 && ptx::elect_one()) Loader<kTile>(params, place, pipeline, operand).run(first);
    if constexpr (kTile.family == Family::fp8) {
      if (operand == 2 && block_scales) load_scales<kTile, 0>(params, place, pipeline);
      if (operand == 3 && block_scales) load_scales<kTile, 1>(params, place, pipeline);
    }
  } else {
    if (first.exists) prefetch_first_lines<kTile>(params, first);
    if constexpr (kTile.warpgroups > 1) ptx::grow_registers<(504 - kTile.loader_registers()) / 2>();
    if (params.bulk_stores && warp == 0 && ptx::elect_one()) ptx::prefetch_tensor_map(params.c_map);
    Multiplier<kTile>(params, place, pipeline, warp, shared).run(first);
  }
}

template <Family kFamily, std::size_t kIndex>
const void* sm90_kernel_if_of() {
  if constexpr (kWgmmaTiles[kIndex].family == kFamily) {
    return reinterpret_cast<const void*>(ordered_gemm_sm90<kIndex>);
  } else {
    return nullptr;
  }
}

template <Family kFamily>
const void* sm90_kernel(int tile) {
  static const auto kernels = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{sm90_kernel_if_of<kFamily, kIndex>()...};
  }(std::make_index_sequence<kWgmmaTiles.size()>());
  return kernels[tile];
}

}  // namespace repro::cuda
