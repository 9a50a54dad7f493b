// Which queries a block takes, and which keys they see. A whole warp calls each function.
#pragma once

#include <climits>

#include "kernels/attention/cuda/params.hpp"
#include "kernels/ptx/tma.cuh"
#include "kernels/ptx/warp.cuh"

namespace repro::cuda {

using arith::Sequence;
using arith::Unmasked;
using arith::VisibleRanks;

inline constexpr unsigned kWholeWarp = ~0U;

__device__ __forceinline__ int lane_index() { return static_cast<int>(threadIdx.x % 32); }
// The shuffle tells the compiler that the whole warp has one value.
__device__ __forceinline__ int warp_index() {
  return __shfl_sync(kWholeWarp, static_cast<int>(threadIdx.x / 32), 0);
}

// How many lanes, from the first on, say yes.
__device__ __forceinline__ int leading_lanes(bool yes) {
  return __clz(static_cast<int>(__brev(~__ballot_sync(kWholeWarp, yes))));
}

__device__ __forceinline__ const char* line_of(const StridedHeads<const void>& view, int batch, int token,
                                               int head) {
  return static_cast<const char*>(view.data) + view.index(batch, token, head) * size_of(view.dtype);
}

// Blocks that stay take their work forth and back. If it comes longest first, that evens it out.
__device__ __forceinline__ unsigned index_in_round(unsigned round) {
  return round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
}

// Some queries, or keys, of one sequence. It is empty unless first < end.
struct TokenTile {
  Sequence sequence;
  int first;
  int end;
  int first_head;
};

__device__ __forceinline__ TokenTile find_tile(const AttentionProblem& problem, const TileGrid& grid,
                                               int index) {
  const int section = index / (grid.section_lanes * grid.tiles);
  const int lanes = min(grid.section_lanes, grid.lanes - section * grid.section_lanes);
  index -= section * grid.section_lanes * grid.tiles;
  const int lane = section * grid.section_lanes + index % lanes;
  // Under causality, the last queries and the first keys have the most work.
  int tile = grid.of_keys ? index / lanes : grid.tiles - 1 - index / lanes;
  int number = lane / grid.head_groups;

  const Integers& starts = grid.of_keys ? problem.key_starts : problem.query_starts;
  if (starts.data != nullptr) {
    const int tokens = grid.of_keys ? problem.key_tokens : problem.query_tokens;
    const auto first_tile = [&](int of) { return arith::clamped(starts[of], 0, tokens) / grid.tokens + of; };
    for (int candidates = problem.sequences; candidates > 1;) {
      const int stride = arith::ceil_div(candidates, 32);
      const int ahead = lane_index() * stride;
      const bool reached = ahead > 0 && ahead < candidates && first_tile(number + ahead) <= tile;
      const int passed = __popc(__ballot_sync(kWholeWarp, reached)) * stride;
      number += passed;
      candidates = min(stride, candidates - passed);
    }
    tile -= first_tile(number);
  }
  const Sequence sequence = arith::find_sequence(problem, number);
  const int count = grid.of_keys                              ? sequence.keys
                    : sequence.queries > grid.decoded_queries ? sequence.queries
                                                              : 0;
  const int first = tile >= 0 && tile <= count / grid.tokens ? tile * grid.tokens : count;
  return {sequence, first, min(first + grid.tokens, count), lane % grid.head_groups * grid.heads};
}

__device__ __forceinline__ std::int64_t survey_index(const AttentionProblem& problem,
                                                     const Sequence& sequence, int query, int head) {
  const std::int64_t token =
      std::int64_t{sequence.query_batch} * problem.query_tokens + sequence.first_query + query;
  return problem.masks_by_head() ? token * problem.heads + head : token;
}

// Of the query's flag in `left_over`, and of its RowConstants.
__device__ __forceinline__ std::int64_t row_number(const AttentionProblem& problem, const Sequence& sequence,
                                                   int query, int head) {
  return (std::int64_t{sequence.query_batch} * problem.heads + head) * problem.query_tokens +
         sequence.first_query + query;
}

// Any one thread may call this.
__device__ __forceinline__ Unmasked unmasked_keys(const AttentionParams& params, const Sequence& sequence,
                                                  int query, int head) {
  if (params.scratch.unmasked == nullptr) return arith::all_keys(params.problem, sequence, query);
  // Starts that are out of order can leave a query with another's survey, or with none.
  Unmasked found = params.scratch.unmasked[survey_index(params.problem, sequence, query, head)];
  found.end = arith::clamped(found.end, 0, sequence.keys);
  found.origin = arith::clamped(found.origin, 0, found.end);
  found.count = arith::clamped(found.count, 0, found.end - found.origin);
  found.before_own = arith::clamped(found.before_own, 0, found.count);
  found.is_biased &= params.problem.bias.data != nullptr;
  return found;
}

// Neighbouring queries whose keys have the same places, so that they can share tiles of keys.
struct Run {
  [[nodiscard]] __device__ __forceinline__ bool holds(int query) const {
    return query >= first && query < end;
  }

  int first;
  int end;
  int origin;      // the key of rank 0
  int first_rank;  // of the keys that any of them sees
  int end_rank;
  int common_first;  // of the keys that all of them see
  int common_end;
  bool has_holes;
  bool adjusts;  // whether a score is more than its dot product
};

__device__ __forceinline__ bool adjusts_every_score(const AttentionProblem& problem) {
  return problem.factors.capped || problem.factors.first != 1 || problem.alibi_slopes.data != nullptr;
}

// The longest that starts at `first`, and stops by `end`. Queries with holes have the same places only if
// they have one mask. A caller that will leave them to another kernel can have them together all the same.
__device__ __forceinline__ Run find_run(const AttentionParams& params, const Sequence& sequence, int head,
                                        int first, int end, bool leaves_holes = false) {
  const AttentionProblem& problem = params.problem;
  const bool holes_agree = problem.mask.token_stride == 0 && problem.bias.data == nullptr;
  const Unmasked leader = unmasked_keys(params, sequence, first, head);
  if (leader.has_holes() && !holes_agree && !leaves_holes) end = first + 1;
  Run run{
      first, first, leader.origin, INT_MAX, 0, 0, INT_MAX, leader.has_holes(), adjusts_every_score(problem)};
  for (int joined = 32; joined == 32 && run.end < end; run.end += joined) {
    const int query = min(run.end + lane_index(), end - 1);
    const Unmasked unmasked = unmasked_keys(params, sequence, query, head);
    const bool joins = run.end + lane_index() < end && unmasked.has_holes() == leader.has_holes() &&
                       (unmasked.count == 0) == (leader.count == 0) &&
                       (unmasked.origin == leader.origin || (leaves_holes && leader.has_holes()));
    joined = leading_lanes(joins);
    const VisibleRanks ranks = arith::visible_ranks(problem, sequence, query, unmasked);
    const bool sees = lane_index() < joined && ranks.first < ranks.end;
    run.first_rank = min(run.first_rank, ptx::least_in_warp(sees ? ranks.first : INT_MAX));
    run.end_rank = max(run.end_rank, ptx::greatest_in_warp(sees ? ranks.end : 0));
    run.common_first = max(run.common_first, ptx::greatest_in_warp(lane_index() < joined ? ranks.first : 0));
    run.common_end = min(run.common_end, ptx::least_in_warp(lane_index() < joined ? ranks.end : INT_MAX));
    run.adjusts |= __any_sync(kWholeWarp, sees && unmasked.is_biased) != 0;
  }
  run.first_rank = min(run.first_rank, run.end_rank);
  return run;
}

__device__ __forceinline__ Run run_of_one(const AttentionParams& params, const Sequence& sequence, int head,
                                          int query) {
  const Unmasked unmasked = unmasked_keys(params, sequence, query, head);
  const VisibleRanks ranks = arith::visible_ranks(params.problem, sequence, query, unmasked);
  return {query,
          query + 1,
          unmasked.origin,
          min(ranks.first, ranks.end),
          ranks.end,
          ranks.first,
          ranks.end,
          unmasked.has_holes(),
          unmasked.is_biased || adjusts_every_score(params.problem)};
}

// The rank at which the step that holds this one starts. It may be negative.
__device__ __forceinline__ int step_start(const Sequence& sequence, int rank, int step) {
  return ((rank + sequence.first_place) & -step) - sequence.first_place;
}

__device__ __forceinline__ int count_unmasked(const arith::MaskRow& row, float greatest_bias, int first,
                                              int end) {
  int count = 0;
#pragma unroll 4
  for (int key = first + lane_index(); key < end; key += 32)
    count += row.is_unmasked(key, greatest_bias) ? 1 : 0;
  return ptx::sum_in_warp(count);
}

// Finds the keys of a run's ranks, which must be asked for in ascending order.
class KeyFinder {
 public:
  __device__ __forceinline__ explicit KeyFinder(const Run& run) : key_(run.origin) {}

  // For the ranks from `first` on, one to each of `count` lanes. It gives -1 where the run sees none.
  __device__ __forceinline__ int find(const AttentionParams& params, const Sequence& sequence, int head,
                                      const Run& run, int first, int count) {
    const int wanted = first + lane_index();
    const int end = min(first + count, run.end_rank);
    const bool exists = wanted >= run.first_rank && wanted < end;
    if (!run.has_holes || first >= end) return exists ? run.origin + wanted : -1;

    const Unmasked unmasked = unmasked_keys(params, sequence, run.end - 1, head);
    const arith::MaskRow row(params.problem, sequence, run.end - 1, head);
    while (first - rank_ >= 32 && key_ < unmasked.end) {
      const int skipped_end = min(key_ + first - rank_, unmasked.end);
      rank_ += count_unmasked(row, unmasked.greatest_bias, key_, skipped_end);
      key_ = skipped_end;
    }
    int found = -1;
    for (; key_ < unmasked.end; key_ += 32) {
      const int key = key_ + lane_index();
      const unsigned bits =
          __ballot_sync(kWholeWarp, key < unmasked.end && row.is_unmasked(key, unmasked.greatest_bias));
      const int next_rank = rank_ + __popc(bits);
      if (exists && wanted >= rank_ && wanted < next_rank) {
        found = key_ + static_cast<int>(__fns(bits, 0, wanted - rank_ + 1));
      }
      if (next_rank >= end) break;
      rank_ = next_rank;
    }
    return found;
  }

 private:
  int key_;
  int rank_ = 0;
};

// Every key that the query sees lies from x up to y. Any one thread may call this.
__device__ __forceinline__ int2 visible_span(const AttentionProblem& problem, const Sequence& sequence,
                                             int query, const Unmasked& unmasked) {
  const VisibleRanks ranks = arith::visible_ranks(problem, sequence, query, unmasked);
  if (ranks.first >= ranks.end) return {};
  return {unmasked.origin + ranks.first, unmasked.end - (unmasked.count - ranks.end)};
}

// What one query sees of 64 neighbouring keys.
struct KeyBits {
  [[nodiscard]] __device__ __forceinline__ bool sees(int key) const { return (visible >> key & 1) != 0; }
  // It is right only if the call has a window or ALiBi.
  [[nodiscard]] __device__ __forceinline__ int rank_of(int key) const {
    return first_rank + __popcll(unmasked & ((1ULL << key) - 1));
  }

  std::uint64_t visible;
  std::uint64_t unmasked;
  int first_rank;
};

// Each lane names a query, or -1.
__device__ __forceinline__ KeyBits find_key_bits(const AttentionParams& params, const Sequence& sequence,
                                                 int query, int head, int first_key) {
  const AttentionProblem& problem = params.problem;
  const auto bits_before = [first_key](int key) {
    const int count = key - first_key;
    return count >= 64 ? ~0ULL : (1ULL << max(count, 0)) - 1;
  };
  const Unmasked unmasked = query >= 0 ? unmasked_keys(params, sequence, query, head) : Unmasked{};
  const VisibleRanks ranks = arith::visible_ranks(problem, sequence, query, unmasked);
  const std::uint64_t within = bits_before(unmasked.end) & ~bits_before(unmasked.origin);
  KeyBits bits{
      within & bits_before(unmasked.origin + ranks.end) & ~bits_before(unmasked.origin + ranks.first), within,
      max(first_key - unmasked.origin, 0)};

  for (unsigned left = __ballot_sync(kWholeWarp, unmasked.has_holes() && within != 0); left != 0;
       left &= left - 1) {
    const int owner = __ffs(static_cast<int>(left)) - 1;
    const auto of_owner = [owner](auto value) { return __shfl_sync(kWholeWarp, value, owner); };
    const auto ballot = [](const auto& test) {
      const bool low = test(lane_index());
      const bool high = test(32 + lane_index());
      return __ballot_sync(kWholeWarp, low) | std::uint64_t{__ballot_sync(kWholeWarp, high)} << 32;
    };
    const arith::MaskRow row(problem, sequence, of_owner(query), head);
    const float greatest_bias = of_owner(unmasked.greatest_bias);
    const int end = of_owner(unmasked.end);
    KeyBits found{};
    found.visible = found.unmasked = ballot(
        [&](int key) { return first_key + key < end && row.is_unmasked(first_key + key, greatest_bias); });
    if (problem.window != 0 || problem.alibi_slopes.data != nullptr) {
      found.first_rank = count_unmasked(row, greatest_bias, of_owner(unmasked.origin), first_key);
      const int first_rank = of_owner(ranks.first);
      const int end_rank = of_owner(ranks.end);
      found.visible &=
          ballot([&](int key) { return found.rank_of(key) >= first_rank && found.rank_of(key) < end_rank; });
    }
    if (lane_index() == owner) bits = found;
  }
  return bits;
}

}  // namespace repro::cuda
