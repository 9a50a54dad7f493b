// Where a sequence lies, and which of its keys a query sees (docs/arithmetic.md).
#pragma once

#include <cmath>

#include "kernels/attention/problem.hpp"

namespace repro::arith {

REPRO_HOST_DEVICE int lesser(int left, int right) { return left < right ? left : right; }
REPRO_HOST_DEVICE int greater(int left, int right) { return left > right ? left : right; }
REPRO_HOST_DEVICE int clamped(int value, int least, int most) { return greater(least, lesser(value, most)); }

// Of any float, rounded to Real.
template <class Real>
REPRO_HOST_DEVICE Real load_real(const void* data, DType dtype, std::int64_t index) {
  if (dtype == DType::f64) return static_cast<Real>(static_cast<const double*>(data)[index]);
  return load_element(data, dtype, index);
}

template <class Real>
REPRO_HOST_DEVICE Real load_real(const PerHead& numbers, int head) {
  return load_real<Real>(numbers.data, numbers.dtype, head * numbers.stride);
}

// Whatever the caller's arrays hold, it lies within the views.
struct Sequence {
  int number;
  int query_batch;
  int first_query;
  int queries;
  int first_key;
  int keys;
  int diagonal;     // the own key of query 0, which may lie outside the sequence
  int first_place;  // of the first key that is not masked
};

REPRO_HOST_DEVICE Sequence find_sequence(const AttentionProblem& problem, int number) {
  Sequence found{number, number, 0, problem.query_tokens, 0, problem.most_keys, 0, 0};
  if (problem.query_starts.data != nullptr) {
    found.query_batch = 0;
    found.first_query = clamped(problem.query_starts[number], 0, problem.query_tokens);
    found.queries = clamped(problem.query_starts[number + 1], found.first_query, problem.query_tokens) -
                    found.first_query;
  }
  if (problem.key_starts.data != nullptr) {
    found.first_key = clamped(problem.key_starts[number], 0, problem.key_tokens);
    const int end = clamped(problem.key_starts[number + 1], found.first_key, problem.key_tokens);
    found.keys = lesser(found.keys, end - found.first_key);
  }
  if (problem.key_lengths.data != nullptr) found.keys = clamped(problem.key_lengths[number], 0, found.keys);
  if (problem.dropped_keys.data != nullptr) {
    found.first_place = clamped(problem.dropped_keys[number], 0, kMaxAttentionLength - found.keys);
  }
  if (!problem.aligns_first) found.diagonal = found.keys - found.queries;
  return found;
}

// Where a key and its value lie in their views.
struct KeySlot {
  [[nodiscard]] REPRO_HOST_DEVICE KeySlot within(const AttentionProblem& problem) const {
    return {clamped(batch, 0, problem.key_batch - 1), token};
  }

  int batch;
  int token;
};

// A page's number may still be out of range. A GPU can go on with other work until it asks for `within`.
REPRO_HOST_DEVICE KeySlot listed_slot(const AttentionProblem& problem, const Sequence& sequence, int key) {
  if (!problem.is_paged()) {
    return {problem.key_starts.data != nullptr ? 0 : sequence.number, sequence.first_key + key};
  }
  const auto page = static_cast<int>(static_cast<unsigned>(key) / static_cast<unsigned>(problem.key_tokens));
  const Integers pages{problem.page_table.data + sequence.number * problem.page_table_stride,
                       problem.page_table.stride};
  return {pages[page], key - page * problem.key_tokens};
}

REPRO_HOST_DEVICE KeySlot find_slot(const AttentionProblem& problem, const Sequence& sequence, int key) {
  return listed_slot(problem, sequence, key).within(problem);
}

// The keys before this one are those that causality allows.
REPRO_HOST_DEVICE int key_limit(const AttentionProblem& problem, const Sequence& sequence, int query) {
  return problem.causal ? clamped(query + sequence.diagonal + 1, 0, sequence.keys) : sequence.keys;
}

// A bias that lies so far below its row's greatest masks its key.
inline constexpr float kMaskingBias = -8192;

// One query's row of the mask and of the bias. Masking is decided in f32.
struct MaskRow {
  REPRO_HOST_DEVICE MaskRow(const AttentionProblem& call, const Sequence& sequence, int query, int head)
      : problem(call),
        mask_start(call.mask.index(sequence.query_batch, sequence.first_query + query, head)),
        bias_start(call.bias.index(sequence.query_batch, sequence.first_query + query, head)) {}

  [[nodiscard]] REPRO_HOST_DEVICE bool mask_allows(int key) const {
    const auto* mask = static_cast<const std::int8_t*>(problem.mask.data);
    return mask == nullptr || mask[mask_start + key * problem.mask.element_stride] != 0;
  }

  template <class Real>
  [[nodiscard]] REPRO_HOST_DEVICE Real bias(int key) const {
    return load_real<Real>(problem.bias.data, problem.bias.dtype,
                           bias_start + key * problem.bias.element_stride);
  }

  [[nodiscard]] REPRO_HOST_DEVICE bool is_unmasked(int key, float greatest_bias) const {
    if (!mask_allows(key)) return false;
    if (problem.bias.data == nullptr) return true;
    const auto value = bias<float>(key);
    return value != -INFINITY && !(value - greatest_bias <= kMaskingBias);
  }

  const AttentionProblem& problem;
  std::int64_t mask_start;
  std::int64_t bias_start;
};

// The keys that the mask, the bias and causality leave to a query. Their *ranks* count them from 0.
struct Unmasked {
  [[nodiscard]] REPRO_HOST_DEVICE bool has_holes() const { return end - origin != count; }
  // What is taken from each bias, so that a row that is wholly "masked" by a finite number keeps its scores.
  [[nodiscard]] REPRO_HOST_DEVICE float bias_shift() const {
    return greatest_bias <= kMaskingBias ? greatest_bias : 0;
  }

  int origin;  // the first of them, or 0 if there is none
  int end;     // after the last
  int count;
  int before_own;  // how many come before the query's own key
  float greatest_bias;
  bool is_biased;  // whether any has a bias that is not zero
};

// For a problem that has no mask and no bias.
REPRO_HOST_DEVICE Unmasked all_keys(const AttentionProblem& problem, const Sequence& sequence, int query) {
  const int limit = key_limit(problem, sequence, query);
  return {0, limit, limit, clamped(query + sequence.diagonal, 0, limit), 0, false};
}

// The ranks of the keys that a query sees. It sees none unless first < end.
struct VisibleRanks {
  int first;
  int end;
  int own;  // distances count from here
};

REPRO_HOST_DEVICE VisibleRanks visible_ranks(const AttentionProblem& problem, const Sequence& sequence,
                                             int query, const Unmasked& unmasked) {
  const int diagonal = query + sequence.diagonal;
  const int own = unmasked.before_own + diagonal - clamped(diagonal, 0, sequence.keys);
  if (problem.window == 0) return {0, unmasked.count, own};
  return {greater(own - problem.window + 1, 0), lesser(own + problem.window, unmasked.count), own};
}

}  // namespace repro::arith
