// Which terms a thread of a reduction takes, and how a block's threads join their sums.
#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/reduce/cuda/cursor.cuh"

namespace repro::cuda {

// A block's x is its group of rows, so blocks that run together read neighbouring memory when rows
// interleave. Its y is its part of those rows.
struct ReduceGrid {
  explicit ReduceGrid(const ReducePass& pass)
      : lanes_log2(std::countr_zero<unsigned>(pass.shape.lanes)),
        rows_log2(std::countr_zero<unsigned>(pass.shape.rows)),
        steps(pass.steps) {}

  [[nodiscard]] LaunchShape launch_shape(std::int64_t rows, int parts) const {
    return {.blocks = static_cast<int>(((rows - 1) >> rows_log2) + 1),
            .threads = kReduceThreads,
            .layers = parts};
  }

  [[nodiscard]] bool has_whole_warps_on_one_row() const { return lanes_log2 == 5 && rows_log2 == 0; }

  int lanes_log2;
  int rows_log2;
  std::int64_t steps;
};

struct ThreadPlace {
  __device__ __forceinline__ explicit ThreadPlace(const ReduceGrid& grid)
      : ThreadPlace(grid.lanes_log2, grid.rows_log2) {}

  __device__ __forceinline__ ThreadPlace(int lanes_log2, int rows_log2)
      : lanes(1 << lanes_log2),
        lane(static_cast<int>(threadIdx.x) & (lanes - 1)),
        span(lanes << rows_log2),
        teams(kReduceThreads >> lanes_log2 >> rows_log2),
        team(static_cast<int>(threadIdx.x) >> lanes_log2 >> rows_log2),
        part(static_cast<int>(blockIdx.y)),
        first_row(std::int64_t{blockIdx.x} << rows_log2),
        row(first_row + ((static_cast<int>(threadIdx.x) & (span - 1)) >> lanes_log2)) {}

  // A vector's shape, as constants. Every branch saved is 1% of a short call.
  __device__ __forceinline__ static ThreadPlace in_whole_warps() { return {5, 0}; }

  [[nodiscard]] __device__ __forceinline__ bool is_in_first_warps() const {
    return static_cast<int>(threadIdx.x) < max(span, 32);
  }
  [[nodiscard]] __device__ __forceinline__ bool leads_row() const { return team == 0 && lane == 0; }

  int lanes;
  int lane;
  int span;   // threads from one of a row's teams to the next
  int teams;  // of this row, in this block
  int team;
  int part;
  std::int64_t first_row;
  std::int64_t row;
};

// At the start of this thread's team's segment.
template <DType kType, bool kProducts>
__device__ __forceinline__ TermCursor<kType, kProducts> open_segment(const ReduceProblem& problem,
                                                                     const ReduceGrid& grid) {
  const ThreadPlace place(grid);
  const std::int64_t length = grid.steps * place.lanes * lane_step_terms(kType);
  const std::int64_t begin = (std::int64_t{place.part} * place.teams + place.team) * length;
  const std::int64_t end = place.row < problem.rows ? min(problem.length, begin + length) : 0;
  return {problem, place.row, begin, end, place.lane, place.lanes};
}

template <class Real>
__device__ __forceinline__ Real from_lane(Real value, int distance) {
  return __shfl_xor_sync(~0U, value, distance);
}

__device__ __forceinline__ arith::Enclosure from_lane(const arith::Enclosure& sum, int distance) {
  return {from_lane(sum.head, distance), from_lane(sum.low, distance), from_lane(sum.high, distance)};
}

__device__ __forceinline__ arith::Interval from_lane(const arith::Interval& sum, int distance) {
  return {from_lane(sum.low, distance), from_lane(sum.high, distance)};
}

// Adds lanes that are `nearest` apart, then twice as far, while that is below `limit`. The whole warp calls
// it.
template <class Sum>
__device__ __forceinline__ Sum join_lanes(Sum sum, int nearest, int limit) {
  if (nearest == 1 && limit == 32) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) sum = sum + from_lane(sum, distance);
    return sum;
  }
#pragma unroll 1
  for (int distance = nearest; distance < limit; distance *= 2) sum = sum + from_lane(sum, distance);
  return sum;
}

// The pairwise tree over `term(first)` and the kCount - 1 that follow.
template <int kCount, class Term>
__device__ __forceinline__ auto add_pairwise(const Term& term, int first = 0) {
  if constexpr (kCount == 1) {
    return term(first);
  } else {
    return add_pairwise<kCount / 2>(term, first) + add_pairwise<kCount / 2>(term, first + kCount / 2);
  }
}

// The pairwise tree over a row's teams, lane by lane. Only the first warps get it. `slots` is
// shared memory, with a place for each thread.
template <class Sum>
__device__ __forceinline__ Sum join_teams(Sum sum, const ThreadPlace& place, Sum* slots) {
  sum = join_lanes(sum, place.span, 32);
  const int apart = max(place.span, 32);
  if (apart == kReduceThreads) return sum;
  slots[threadIdx.x] = sum;
  __syncthreads();
  if (!place.is_in_first_warps()) return sum;
  return add_pairwise<kReduceThreads / 32>(
      [&](int i) { return i * apart < kReduceThreads ? slots[threadIdx.x + i * apart] : Sum{}; });
}

}  // namespace repro::cuda
