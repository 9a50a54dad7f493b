// Validated calls of attention, as the kernels take them.
#pragma once

#include <cstdint>

#include "kernels/arith/formats.hpp"
#include "repro/options.hpp"

namespace repro {

// No length, position or window exceeds this, so the sum of two fits an int.
inline constexpr int kMaxAttentionLength = (1 << 30) - 1;

// Strides count elements. An axis that is shared has the stride 0.
template <class Void>
struct StridedHeads {
  Void* data = nullptr;
  DType dtype = DType::f32;
  std::int64_t batch_stride = 0;
  std::int64_t token_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t element_stride = 0;

  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t index(std::int64_t batch, std::int64_t token,
                                                     std::int64_t head) const {
    return batch * batch_stride + token * token_stride + head * head_stride;
  }
};

// An array of i32, or null.
struct Integers {
  const std::int32_t* data = nullptr;
  std::int64_t stride = 0;

  [[nodiscard]] REPRO_HOST_DEVICE int operator[](std::int64_t index) const { return data[index * stride]; }
};

// A float for each query head, or null.
struct PerHead {
  const void* data = nullptr;
  DType dtype = DType::f32;
  std::int64_t stride = 0;
};

// How a dot product becomes an exponent. The numbers are rounded to the working type where they are used.
struct ScoreFactors {
  bool capped = false;
  double first = 1;        // multiplies the dot product, before any tanh
  double per_unit = 1;     // takes a bias into the units of that score
  double to_exponent = 1;  // takes the score to a power of two
  double scale = 1;        // the call's, for the gradients
  double value_scale = 1;
};

struct AttentionProblem {
  [[nodiscard]] REPRO_HOST_DEVICE int group() const { return heads / key_heads; }
  [[nodiscard]] REPRO_HOST_DEVICE bool is_masked() const {
    return mask.data != nullptr || bias.data != nullptr;
  }
  [[nodiscard]] REPRO_HOST_DEVICE bool is_paged() const { return page_table.data != nullptr; }
  [[nodiscard]] REPRO_HOST_DEVICE bool masks_by_head() const {
    return mask.head_stride != 0 || bias.head_stride != 0;
  }
  [[nodiscard]] bool uses_tensor_cores() const { return !any_order && arithmetic != Arithmetic::ieee; }

  int sequences = 0;
  int query_batch = 0;   // 1 if they are packed
  int query_tokens = 0;  // in an entry of the batch
  int key_batch = 0;     // or the number of pages
  int key_tokens = 0;    // or the size of a page
  int most_keys = 0;     // that one sequence has room for
  int heads = 0;
  int key_heads = 0;
  int key_width = 0;
  int value_width = 0;

  StridedHeads<const void> queries;
  StridedHeads<const void> keys;
  StridedHeads<const void> values;
  StridedHeads<void> out;  // The backward pass only reads these two.
  StridedHeads<void> logsumexp;
  StridedHeads<const void> mask;
  StridedHeads<const void> bias;
  StridedHeads<const void> kept;
  PerHead alibi_slopes;
  PerHead sinks;

  Integers query_starts;
  Integers key_starts;
  Integers key_lengths;
  Integers dropped_keys;  // null without a window
  Integers page_table;    // its first row
  std::int64_t page_table_stride = 0;

  ScoreFactors factors;
  int window = 0;
  bool causal = false;
  bool aligns_first = false;
  bool any_order = false;
  Arithmetic arithmetic = Arithmetic::ieee;
};

struct GradientViews {
  StridedHeads<const void> out;
  StridedHeads<void> queries;
  StridedHeads<void> keys;
  StridedHeads<void> values;
  StridedHeads<void> bias;
  StridedHeads<void> sinks;
};

struct CacheProblem {
  // The keys, or the values.
  struct Part {
    StridedHeads<const void> source;
    StridedHeads<void> cache;
    int width = 0;
    double scale = 1;
  };

  std::int64_t batch = 0;
  int tokens = 0;
  int heads = 0;
  int pages = 0;
  int page_size = 0;
  Integers slots;
  Part parts[2];
};

}  // namespace repro
