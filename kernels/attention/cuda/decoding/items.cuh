// Which query, heads and share of the keys a decoding block takes.
#pragma once

#include "kernels/attention/cuda/work.cuh"

namespace repro::cuda {

// One query with some heads, and one share of its keys.
struct DecodedQuery {
  Sequence sequence;
  int query;
  int first_head;
  int key_head;
  int split;
  bool exists;
  std::int64_t first_row;  // among those that have partial results
};

// Heads go fastest, since a token's are neighbours in memory.
class DecodingItem {
 public:
  __device__ __forceinline__ DecodingItem(const AttentionParams& params, int heads,
                                          unsigned index = blockIdx.x) {
    const auto next = [&index](unsigned count) {
      const unsigned digit = index % count;
      index /= count;
      return static_cast<int>(digit);
    };
    first_head_ = next(params.problem.heads / heads) * heads;
    key_head_ = first_head_ / params.problem.group();
    ptx::compute_now(key_head_);
    query_ = next(params.plan.decoded_queries);
    number_ = next(params.problem.sequences);
    split_ = static_cast<int>(index);
  }

  // Meanwhile it asks for the lengths and pages, which the first load of keys must wait for.
  __device__ __forceinline__ void await_earlier_grid(const AttentionProblem& problem) const {
    for (const Integers& array : {problem.query_starts, problem.key_starts, problem.key_lengths}) {
      if (array.data != nullptr && threadIdx.x == 0)
        ptx::prefetch_line_to_l2(array.data + number_ * array.stride);
    }
    if (const auto page = static_cast<int>(32 * threadIdx.x);
        problem.is_paged() && std::int64_t{page} * problem.key_tokens < problem.most_keys) {
      ptx::prefetch_line_to_l2(problem.page_table.data + number_ * problem.page_table_stride +
                               page * problem.page_table.stride);
    }
    ptx::follow_earlier_grid(false);
  }

  // Asks L2 for so many keys and values, from the start of the segment that this item will have if its
  // sequence has `parts`. It may come before the earlier kernel has ended: what it reads is only a guess, and
  // stays out of L1.
  __device__ __forceinline__ void prefetch_keys(const AttentionProblem& problem, int parts, int count,
                                                int thread, int threads) const {
    if (split_ >= parts) return;
    const auto guess = [](const Integers& array, std::int64_t index) { return __ldcg(array.data + index); };
    const int first = arith::segment_start(parts - 1 - split_);
    const int end = problem.key_lengths.data != nullptr
                        ? guess(problem.key_lengths, number_ * problem.key_lengths.stride)
                        : INT_MAX;
    for (int key = first + thread; key < min(first + count, problem.most_keys); key += threads) {
      arith::KeySlot slot{number_, key};
      if (problem.is_paged()) {
        const int page = key / problem.key_tokens;
        slot = {
            guess(problem.page_table, number_ * problem.page_table_stride + page * problem.page_table.stride),
            key - page * problem.key_tokens};
      }
      if (key >= end) return;
      const auto prefetch = [&](const StridedHeads<const void>& view, int width) {
        const char* line = line_of(view, slot.within(problem).batch, slot.token, key_head_);
        for (int byte = 0; byte < width * size_of(view.dtype); byte += 128)
          ptx::prefetch_line_to_l2(line + byte);
      };
      prefetch(problem.keys, problem.key_width);
      prefetch(problem.values, problem.value_width);
    }
  }

  [[nodiscard]] __device__ __forceinline__ DecodedQuery query(const AttentionParams& params) const {
    const int most_queries = params.plan.decoded_queries;
    const Sequence sequence = arith::find_sequence(params.problem, number_);
    return {sequence,
            query_,
            first_head_,
            key_head_,
            split_,
            query_ < sequence.queries && sequence.queries <= most_queries,
            (std::int64_t{number_} * most_queries + query_) * params.problem.heads + first_head_};
  }

 private:
  int first_head_;
  int key_head_;
  int query_;
  int number_;
  int split_;
};

inline int decoding_blocks(const AttentionParams& params, int heads, int splits) {
  return params.problem.heads / heads * params.plan.decoded_queries * params.problem.sequences * splits;
}

}  // namespace repro::cuda
