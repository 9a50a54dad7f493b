// Which terms a thread of a reduction takes, and how a block's threads join their sums.
#pragma once

#include "kernels/cuda/reduce_plan.hpp"

namespace repro::cuda {

// Blocks take the groups of rows first, so those that run together read neighbouring memory when rows
// interleave.
struct ReduceGrid {
  ReduceGrid(const ReducePass& pass, std::int64_t rows)
      : lanes_log2(std::countr_zero<unsigned>(pass.shape.lanes)),
        rows_log2(std::countr_zero<unsigned>(pass.shape.rows)),
        groups(static_cast<int>(arith::ceil_div<std::int64_t>(rows, pass.shape.rows))),
        steps(pass.steps) {}

  int lanes_log2;
  int rows_log2;
  int groups;
  std::int64_t steps;
};

struct ThreadPlace {
  __device__ __forceinline__ explicit ThreadPlace(const ReduceGrid& grid)
      : lanes(1 << grid.lanes_log2),
        lane(static_cast<int>(threadIdx.x) & (lanes - 1)),
        span(lanes << grid.rows_log2),
        teams(kReduceThreads >> grid.lanes_log2 >> grid.rows_log2),
        team(static_cast<int>(threadIdx.x) >> grid.lanes_log2 >> grid.rows_log2),
        part(static_cast<int>(blockIdx.x / grid.groups)),
        first_row(std::int64_t{blockIdx.x - part * grid.groups} << grid.rows_log2),
        row(first_row + ((static_cast<int>(threadIdx.x) & (span - 1)) >> grid.lanes_log2)) {}

  // The thread that `join_teams` gives the row's sum to.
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

// A team's terms.
struct Segment {
  __device__ __forceinline__ Segment(const ReduceProblem& problem, const ReduceGrid& grid,
                                     const ThreadPlace& place, int lane_terms)
      : step_terms(place.lanes * lane_terms),
        begin((std::int64_t{place.part} * place.teams + place.team) * grid.steps * step_terms),
        end(place.row < problem.rows ? min(problem.length, begin + grid.steps * step_terms) : 0) {}

  int step_terms;
  std::int64_t begin;
  std::int64_t end;
};

template <class Real>
__device__ __forceinline__ Real from_lane(Real value, int distance) {
  return __shfl_xor_sync(~0U, value, distance);
}

__device__ __forceinline__ arith::Enclosure from_lane(const arith::Enclosure& sum, int distance) {
  return {from_lane(sum.head, distance), from_lane(sum.low, distance), from_lane(sum.high, distance)};
}

// Adds lanes that are `nearest` apart, then twice as far, while that is below `limit`. The whole warp calls
// it.
template <class Sum>
__device__ __forceinline__ Sum join_lanes(Sum sum, int nearest, int limit) {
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

// The pairwise tree over the sums in each team's first lane. `slots` is shared memory, with a place for each
// thread.
template <class Sum>
__device__ __forceinline__ Sum join_teams(Sum sum, const ThreadPlace& place, Sum* slots) {
  sum = join_lanes(sum, place.span, 32);
  const int apart = max(place.span, 32);
  if (apart == kReduceThreads) return sum;
  if (place.lane == 0) slots[threadIdx.x] = sum;
  __syncthreads();
  if (!place.leads_row()) return sum;
  return add_pairwise<kReduceThreads / 32>(
      [&](int i) { return i * apart < kReduceThreads ? slots[threadIdx.x + i * apart] : Sum{}; });
}

}  // namespace repro::cuda
