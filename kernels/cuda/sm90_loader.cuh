// The one thread of the wgmma kernel that keeps the stages full.
#pragma once

#include "kernels/cuda/ptx/tma.cuh"
#include "kernels/cuda/sm90_pipeline.cuh"

namespace repro::cuda {

// Calls `copy(map, coordinates, offset_bytes)` for each box of one operand's tile in a stage.
template <int kSlabs, class Copy>
__device__ __forceinline__ void for_each_box(const TmaOperand& maps, const OperandTile& tile, int row, int slab,
                                             Copy copy) {
  if (kSlabs > 1 && slab < tile.slab_limit) {
    copy(maps.slabs, {0, row, slab}, 0);
  } else if (tile.chunk == 0) {
#pragma unroll 1
    for (int i = 0; i < kSlabs; ++i) copy(maps.flat, {(slab + i) * kSlabDepth, row, 0}, i * tile.rows * kSlabLineBytes);
  } else {
#pragma unroll 1
    for (int i = 0; i < tile.rows; i += tile.chunk) {
      copy(maps.flat, {row + i, slab * kSlabDepth, 0}, i * kSlabs * kSlabLineBytes);
    }
  }
}

// The blocks of a cluster that need the same tile take turns, stage by stage, to load it for all.
struct Sharers {
  int count;
  int position;
  std::uint16_t ranks;
  std::uint64_t l2_policy;
};

template <int kSlabs>
__device__ __forceinline__ void load_tile(const TmaOperand& maps, const OperandTile& tile, const Sharers& sharers,
                                          int turn, int row, int slab, ptx::SharedAddress target,
                                          ptx::SharedAddress barrier) {
  if ((turn & (sharers.count - 1)) != sharers.position) return;
  for_each_box<kSlabs>(maps, tile, row, slab, [&](const CUtensorMap& map, ptx::Coordinates at, int offset) {
    if (sharers.count == 1) {
      ptx::load_box(target + offset, map, at, barrier, sharers.l2_policy);
    } else {
      ptx::multicast_box(target + offset, map, at, barrier, sharers.ranks, sharers.l2_policy);
    }
  });
}

// DRAM would idle between two kernels. A prefetch may come before the wait for the earlier one, because L2 is
// where writes land: whatever that kernel still writes, the loads after the wait see it.
template <int kSlabs>
__device__ __forceinline__ void prefetch_first_stages(const Sm90Params& params, const ClusterPlace& place,
                                                      const BlockWork& block) {
  const bool a_streams = params.a.streamed;
  const GemmPlan& plan = params.plan;
  // Blocks that read the same rows share the job.
  const auto readers = static_cast<int>(a_streams ? params.schedule.across * plan.cluster_across
                                                  : params.schedule.down * plan.cluster_down);
  const auto reader = static_cast<int>(a_streams ? block.work.across * plan.cluster_across + place.across
                                                 : block.work.down * plan.cluster_down + place.down);
  for (int stage = reader; stage < plan.prefetch_stages; stage += readers) {
    const int slab = block.first_k / kSlabDepth + stage * kSlabs;
    if (slab * kSlabDepth >= block.end_k) break;
    for_each_box<kSlabs>(a_streams ? params.a_maps : params.b_maps, a_streams ? params.a : params.b,
                         a_streams ? block.row : block.col, slab,
                         [](const CUtensorMap& map, ptx::Coordinates at, int) { ptx::prefetch_box_to_l2(map, at); });
  }
}

template <WgmmaTile kTile>
__device__ __forceinline__ void load_all_tiles(const Sm90Params& params, const ClusterPlace& place,
                                               Pipeline<kTile> pipeline) {
  const GemmPlan& plan = params.plan;
  const int column_ranks = (1 << plan.cluster_down) - 1;
  const int row_ranks = ((1 << place.size) - 1) / column_ranks;
  const Sharers a_sharers{plan.cluster_across, place.across, static_cast<std::uint16_t>(row_ranks << place.down),
                          ptx::l2_policy(plan.evict != 0 && params.a.streamed)};
  const Sharers b_sharers{plan.cluster_down, place.down,
                          static_cast<std::uint16_t>(column_ranks << (place.across * plan.cluster_down)),
                          ptx::l2_policy(plan.evict != 0 && params.b.streamed)};
  const int b_offset = plan.rows * kSlabLineBytes * kTile.slabs;

  std::uint32_t index = place.cluster;
  BlockWork block(params, place, index);
  prefetch_first_stages<kTile.slabs>(params, place, block);
  ptx::wait_for_earlier_grid();
  if (plan.trigger == 1) ptx::let_next_grid_start();

  for (int turn = 0;;) {
    for (int slab = block.first_k / kSlabDepth; slab * kSlabDepth < block.end_k; slab += kTile.slabs, ++turn) {
      if (plan.trigger >= 4 && index + place.clusters >= params.schedule.total && (slab + kTile.slabs * (plan.trigger - 3)) * kSlabDepth >= block.end_k) ptx::let_next_grid_start();
      pipeline.wait_until_empty();
      const ptx::SharedAddress stage = pipeline.base() + pipeline.stage_offset();
      ptx::arrive_expecting(pipeline.full(), pipeline.stage_bytes());
      load_tile<kTile.slabs>(params.a_maps, params.a, a_sharers, turn, block.row, slab, stage, pipeline.full());
      load_tile<kTile.slabs>(params.b_maps, params.b, b_sharers, turn, block.col, slab, stage + b_offset,
                             pipeline.full());
      pipeline.advance();
    }
    index += place.clusters;
    if (index >= params.schedule.total) break;
    block = BlockWork(params, place, index);
  }
  ptx::let_next_grid_start();

  // Other blocks still signal this one's barriers, so it must outlive their last read.
  if (place.size > 1) {
    for (int stage = 0; stage < plan.stages; ++stage, pipeline.advance()) pipeline.wait_until_empty();
  }
}

}  // namespace repro::cuda
