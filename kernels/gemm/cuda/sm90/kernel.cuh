// Ordered GEMM on Hopper. Two threads load tiles by TMA; one or two warpgroups run the chains, add the runs
// and store. Blocks stay resident and take tiles in turn.
#pragma once

#include <utility>

#include "kernels/gemm/cuda/sm90/loader.cuh"
#include "kernels/gemm/cuda/sm90/multiplier.cuh"

namespace repro::cuda {

// nvcc cannot launch a kernel whose template argument is a struct, so it gets the tile's index.
template <std::size_t kIndex>
constexpr HopperTile kHopperTileAt = kHopperTiles[kIndex];

template <std::size_t kIndex, bool kPlain>
__global__ void __launch_bounds__(kHopperTileAt<kIndex>.threads(), kHopperTileAt<kIndex>.max_blocks_per_sm())
    ordered_gemm_sm90(const __grid_constant__ Sm90Params params) {
  constexpr HopperTile kTile = kHopperTileAt<kIndex>;
  // The warps that load fp8's scales spill with 40, which delays the products. In a plain layer, even a
  // crowded tile can leave them 56.
  constexpr int kLoaderRegisters = !kTile.is_crowded() || (kPlain && kTile.family == Family::fp8) ? 56 : 40;
  extern __shared__ __align__(1024) std::byte shared[];
  const ClusterPlace place(params);
  const Pipeline<kTile> pipeline(ptx::shared_address(shared), params);
  const bool block_scales = kTile.family == Family::fp8 && (kPlain || params.block_scales);
  // The shuffle tells the compiler that this is the same in every lane.
  const int warp = __shfl_sync(~0U, static_cast<int>(threadIdx.x / 32), 0);

  // Negative in a warp that multiplies. 0 and 1 load a and b, and 2 and 3 their scales.
  const int operand = warp - kTile.warps();

  if (operand < 0) {
    if (ptx::elect_one()) pipeline.init_barriers(warp, place.size, block_scales);
  } else if (operand < 2 && ptx::elect_one()) {
    ptx::prefetch_tensor_map(params.maps[operand].stage);
    if (kTile.slabs > 1) ptx::prefetch_tensor_map(params.maps[operand].slab);
  }
  if (place.size > 1) ptx::arrive_at_cluster();
  if (!kPlain && params.waits_early) ptx::wait_for_earlier_grid();
  const BlockWork first = BlockWork::first<!kPlain>(params, place);
  if (place.size > 1) {
    ptx::wait_for_cluster();
  } else {
    __syncthreads();
  }

  if (operand >= 0) {
    if constexpr (kTile.warpgroups > 1) ptx::shrink_registers<kLoaderRegisters>();
    if (operand < 2 && ptx::elect_one()) Loader<kTile>(params, place, pipeline, operand).run(first);
    if constexpr (kTile.family == Family::fp8) {
      if (operand >= 2 && block_scales) load_scales<kTile>(params, place, pipeline, operand - 2, first);
    }
  } else {
    if (first.exists) prefetch_first_lines<kTile>(params, first);
    if constexpr (kTile.warpgroups > 1) ptx::grow_registers<(504 - kLoaderRegisters) / 2>();
    if (params.bulk_stores && warp == 0 && ptx::elect_one()) ptx::prefetch_tensor_map(params.c_map);
    std::conditional_t<kPlain, PlainMultiplier<kTile>, Multiplier<kTile>>(params, place, pipeline, warp,
                                                                          shared)
        .run(first);
  }
}

template <Family kFamily, std::size_t kIndex>
TileKernels sm90_kernels_if_of() {
  constexpr HopperTile kTile = kHopperTiles[kIndex];
  TileKernels kernels;
  if constexpr (kTile.family == kFamily) {
    kernels.general = reinterpret_cast<const void*>(ordered_gemm_sm90<kIndex, false>);
    kernels.plain = reinterpret_cast<const void*>(ordered_gemm_sm90<kIndex, kTile.has_plain_kernel()>);
  }
  return kernels;
}

template <Family kFamily>
TileKernels sm90_kernels(int tile) {
  static const auto kernels = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{sm90_kernels_if_of<kFamily, kIndex>()...};
  }(std::make_index_sequence<kHopperTiles.size()>());
  return kernels[tile];
}

}  // namespace repro::cuda
