// How a GPU shares out a call of attention. None of this changes a bit.
#pragma once

#include <cstddef>

#include "kernels/attention/any_order_rules.hpp"
#include "kernels/cuda/alignment.hpp"

namespace repro::cuda {

struct AttentionPlan {
  // Whether the tiles go to Hopper's kernels, or to the portable ones.
  bool hopper = false;
  // Sequences with at most so many queries go to the decoding kernel, a query at a time.
  int decoded_queries = 0;
  // The blocks that share one decoded query's keys. With more than 1, a second kernel joins their results.
  int splits = 1;
  int sms = 1;

  // Whether any sequence can be too long to be decoded.
  [[nodiscard]] bool has_tiles(const AttentionProblem& problem) const {
    return problem.query_tokens > decoded_queries;
  }
  // Whether any can be short enough.
  [[nodiscard]] bool decodes(const AttentionProblem& problem) const {
    return decoded_queries > 0 && (problem.query_starts.data != nullptr || !has_tiles(problem));
  }
};

// The most heads that share keys and a mask, and fit `rows`.
inline int heads_together(const AttentionProblem& problem, int rows) {
  int count = problem.masks_by_head() ? 1 : arith::clamped(problem.group(), 1, rows);
  while (problem.group() % count != 0) --count;
  return count;
}

// Whether each head can be moved in pieces of `piece_bytes`.
template <class Void>
REPRO_HOST_DEVICE bool has_aligned_heads(const StridedHeads<Void>& view, int width,
                                         int piece_bytes = kPieceBytes) {
  const std::int64_t starts = view.batch_stride | view.token_stride | view.head_stride | width;
  return view.element_stride == 1 &&
         (reinterpret_cast<std::intptr_t>(view.data) | starts * size_of(view.dtype)) % piece_bytes == 0;
}

// How many heads of so many tokens, each with its keys and values, stay in L2 while their tiles are at work.
inline std::int64_t heads_in_l2(const AttentionProblem& problem, std::int64_t tokens) {
  // Each half of L2 keeps a copy of its own, and queries and outputs pass through too.
  constexpr std::int64_t kBytes = 17 << 20;
  const std::int64_t head_bytes =
      tokens * (problem.key_width + problem.value_width) * size_of(problem.keys.dtype);
  return head_bytes >= kBytes ? 1 : kBytes / (head_bytes + 1);
}

// The most segments that hold one query's keys.
inline int most_segments(const AttentionProblem& problem) {
  if (problem.window == 0) return arith::segment_of(arith::greater(problem.most_keys, 1) - 1) + 1;
  return arith::lesser(problem.most_keys, 2 * problem.window) / arith::kShortSegment + 2;
}

// What the backward pass keeps for each query.
template <class Real>
struct alignas(2 * sizeof(Real)) RowConstants {
  Real maximum;
  Real row_dot;
};

// Any-order sums are four integers for each column, in units 256 times apart.
inline constexpr int kDigits = 4;

// A key adds less than 2^17 to a digit, so this many fit an int with room to spare.
inline constexpr int kKeysBetweenCarries = 16384;

// A decoding block has at least two warps, and they never carry.
inline int fewest_splits(const AttentionProblem& problem) {
  return problem.any_order ? arith::greater(arith::ceil_div(problem.most_keys, 2 * kKeysBetweenCarries), 1)
                           : 1;
}

// What a row has gathered, apart from its numerators.
struct alignas(16) AnyOrderPartial {
  int denominator[kDigits];
  int denominator_cut;
  int numerator_cut;
  int is_nan;
};

// The call's scratch. What it does not need is null.
struct AttentionScratch {
  // For each query, and each head if the masks differ by head.
  arith::Unmasked* unmasked = nullptr;
  // How many tiles Hopper's blocks have taken, after the first of each.
  unsigned* tiles_taken = nullptr;
  // For each query and head: whether Hopper's kernel left it to the portable one.
  std::uint8_t* left_over = nullptr;
  // For each SM, a byte from each warp: whether it left any.
  std::uint64_t* blocks_with_left_over = nullptr;
  // For each decoded query, head and segment or split: a result that is still to be joined.
  void* partials = nullptr;
  // A RowConstants for each entry of the batch, head and query.
  void* row_constants = nullptr;
};

// Floats in a segment's partial result: the sums, the maximum and the denominator.
REPRO_HOST_DEVICE int partial_floats(const AttentionProblem& problem) { return problem.value_width + 2; }

REPRO_HOST_DEVICE std::size_t any_order_partial_bytes(const AttentionProblem& problem) {
  return sizeof(AnyOrderPartial) + sizeof(std::int64_t) * kDigits * problem.value_width;
}

}  // namespace repro::cuda
