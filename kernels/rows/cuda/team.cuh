// The threads that share a row, and how they join what they find.
#pragma once

#include <algorithm>
#include <bit>

#include "kernels/cuda/divisor.hpp"
#include "kernels/ptx/barrier.cuh"
#include "kernels/ptx/exchange.cuh"
#include "kernels/rows/cuda/plan.hpp"
#include "kernels/rows/problem.hpp"

namespace repro::cuda {

struct RowsParams {
  RowsParams(const RowsProblem& given, const RowsPlan& chosen)
      : problem(given),
        plan(chosen),
        blocks(plan.blocks),
        rounds(std::max<std::int64_t>(arith::ceil_div(problem.length, plan.span()), 1)),
        lanes_log2(std::countr_zero<unsigned>(plan.lanes)),
        block_rows(plan.block_rows()),
        warp_rows(plan.spans_warps() ? 0 : 32 / plan.lanes),
        warp_cols(plan.spans_warps() ? plan.lanes * plan.tile.elements() : 0),
        parts(problem.operation == RowOperation::activate ? 1 : plan.warps * plan.blocks),
        gathering_lanes(static_cast<int>(std::bit_ceil<unsigned>(arith::ceil_div(parts, kWarpsPerLane)))) {}

  RowsProblem problem;
  RowsPlan plan;
  Divisor blocks;
  std::int64_t rounds;
  int lanes_log2;
  int block_rows;
  // From one warp of a block to the next.
  int warp_rows;
  int warp_cols;
  int parts;  // the warps that a team joins
  int gathering_lanes;
};

// Where a thread stands.
struct RowSeat {
  __device__ explicit RowSeat(const RowsParams& params)
      : warp(static_cast<int>(threadIdx.x / 32)),
        member(static_cast<int>(threadIdx.x) & (params.plan.lanes - 1)),
        team_in_warp(static_cast<int>(threadIdx.x % 32) >> params.lanes_log2) {
    const unsigned group = params.blocks.quotient(blockIdx.x);
    block = static_cast<int>(blockIdx.x - group * params.plan.blocks);
    row = static_cast<std::int64_t>(std::uint64_t{group} * static_cast<unsigned>(params.block_rows) +
                                    static_cast<unsigned>(warp * params.warp_rows + team_in_warp));
    leads = (member | block | warp * params.warp_cols) == 0 && row < params.problem.rows;
  }

  int warp;    // in the block
  int member;  // among the team's lanes of this warp
  int team_in_warp;
  int block;         // in the team
  std::int64_t row;  // may be past the last
  bool leads;
};

// Joins alternate between two sets of slots, so one barrier for each is enough.
struct TeamMemory {
  alignas(16) std::uint64_t slots[2][32 * kWarpsPerLane];
  std::uint64_t barriers[2];
};

template <int kCount, class Value, class Join>
__device__ __forceinline__ Value join_neighbours(const Value* values, const Join& join) {
  if constexpr (kCount == 1) {
    return values[0];
  } else {
    return join(join_neighbours<kCount / 2>(values, join),
                join_neighbours<kCount / 2>(values + kCount / 2, join));
  }
}

// All of a block's threads make the same calls, and all of a team's get the result.
class RowTeam {
 public:
  __device__ RowTeam(const RowsParams& params, const RowSeat& seat, TeamMemory& memory)
      : params_(params), seat_(seat), memory_(memory) {
#if __CUDA_ARCH__ >= 900
    if (params.plan.blocks == 1) return;
    if (threadIdx.x == 0) {
      for (const std::uint64_t& barrier : memory.barriers)
        ptx::init_barrier(ptx::shared_address(&barrier), 1);
      ptx::publish_barriers();
    }
    __syncwarp();
    ptx::arrive_at_cluster();
#endif
  }

  // The subtree over the sums of each thread's chunks.
  template <class Real, int kChunks>
  __device__ __forceinline__ Real sum(const Real (&chunks)[kChunks]) {
    return across_warps(fold<kChunks>(chunks, 1), Real{0}, Add{});
  }

  // For a `join` that any order suits.
  template <class Value, class Join>
  __device__ __forceinline__ Value reduce(Value value, Value neutral, const Join& join) {
    return across_warps(across_lanes(value, 1, params_.plan.lanes, join), neutral, join);
  }

  // Whether this team, or one that must make the same calls as it, `wants` another join.
  [[nodiscard]] __device__ __forceinline__ bool any_must_join(bool wants) const {
    if (params_.block_rows == 1) return wants;
    return (params_.parts == 1 ? __any_sync(kAllLanes, wants) : __syncthreads_or(wants)) != 0;
  }

 private:
  static constexpr unsigned kAllLanes = 0xFFFFFFFF;

  struct Add {
    template <class Real>
    __device__ Real operator()(Real left, Real right) const {
      return left + right;
    }
  };

  template <class Value, class Join>
  __device__ __forceinline__ static Value across_lanes(Value value, int first, int end, const Join& join) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      if (distance >= end) break;
      if (distance >= first) value = join(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
    return value;
  }

  // The tree joins a chunk's lanes first, and then the chunks. Two lanes each take half of the chunks from
  // the other, so that every level has half the shuffles of the one before.
  template <int kChunks, class Real>
  __device__ __forceinline__ Real fold(const Real* chunks, int distance) const {
    if constexpr (kChunks == 1) {
      return across_lanes(chunks[0], distance, params_.plan.lanes, Add{});
    } else {
      if (distance >= params_.plan.lanes) return join_neighbours<kChunks>(chunks, Add{});
      constexpr int kHalf = kChunks / 2;
      const bool upper = (threadIdx.x & distance) != 0;
      Real taken[kHalf];
#pragma unroll
      for (int i = 0; i < kHalf; ++i) {
        const Real low = chunks[i];
        const Real high = chunks[kHalf + i];
        taken[i] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, distance);
      }
      const Real half = fold<kHalf>(taken, 2 * distance);
      return half + __shfl_xor_sync(kAllLanes, half, distance);
    }
  }

  template <class Value, class Join>
  __device__ __forceinline__ Value across_warps(Value value, Value neutral, const Join& join) {
    const RowsPlan& plan = params_.plan;
    if (params_.parts == 1) return value;
    Value* slots =
        reinterpret_cast<Value*>(memory_.slots[joins_ % 2]) + seat_.team_in_warp * plan.lanes * kWarpsPerLane;
    publish(value, slots + seat_.block * plan.warps + seat_.warp);
    ++joins_;

    struct alignas(16) Gathered {
      Value values[kWarpsPerLane];
    };
    const int first = (seat_.member & (params_.gathering_lanes - 1)) * kWarpsPerLane;
    Gathered gathered = *reinterpret_cast<const Gathered*>(slots + first);
#pragma unroll
    for (int i = 0; i < kWarpsPerLane; ++i) {
      if (i >= params_.parts - first) gathered.values[i] = neutral;
    }
    return across_lanes(join_neighbours<kWarpsPerLane>(gathered.values, join), 1, params_.gathering_lanes,
                        join);
  }

  // Returns when every warp's value is in this block's slots. No block reads another's memory, so each may
  // leave once it has received all.
  template <class Value>
  __device__ __forceinline__ void publish(Value value, Value* slot) {
#if __CUDA_ARCH__ >= 900
    const RowsPlan& plan = params_.plan;
    if (plan.blocks > 1) {
      if (joins_ == 0) ptx::wait_for_cluster();
      const ptx::SharedAddress barrier = ptx::shared_address(&memory_.barriers[joins_ % 2]);
      const int values = params_.parts * params_.block_rows;
      if (threadIdx.x == 0) ptx::arrive_expecting(barrier, values * static_cast<int>(sizeof value));
#pragma unroll 1
      for (int block = seat_.member; block < plan.blocks; block += plan.lanes) {
        ptx::send(ptx::address_in_block(ptx::shared_address(slot), block), value,
                  ptx::address_in_block(barrier, block));
      }
      ptx::wait_barrier(barrier, joins_ / 2 % 2);
      return __syncwarp();
    }
#endif
    if (seat_.member == 0) *slot = value;
    __syncthreads();
  }

  const RowsParams& params_;
  RowSeat seat_;
  TeamMemory& memory_;
  std::uint64_t joins_ = 0;
};

}  // namespace repro::cuda
