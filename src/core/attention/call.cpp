#include "src/core/attention/call.hpp"

#include "src/core/gpu.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/attention/any_order_rules.hpp"

namespace repro::core {
namespace {

constexpr std::initializer_list<DType> kAnyFloat{DType::f16, DType::bf16, DType::f32, DType::f64};

// Scores may stay in units of such a number: neither it nor its reciprocal comes near f32's limits.
bool is_moderate(double value) { return value >= 0x1p-32 && value <= 0x1p32; }

}  // namespace

AttentionCall::AttentionCall(const ConstHeadsView& queries, const ConstHeadsView& keys,
                             const ConstHeadsView& values, const ConstHeadsView& out,
                             const AttentionGradients* given_gradients, const AttentionOptions& options,
                             Arithmetic tensor_cores)
    : HeadsArguments(given_gradients != nullptr ? "attention_backward" : "attention") {
  if (given_gradients != nullptr) gradients.emplace();
  problem.any_order = options.any_order;
  take_inputs(queries, keys, values);
  take_numbers(options);
  take_sequences(options.sequences);
  take_scores(options);
  choose_arithmetic(options, tensor_cores);
  require_type("out", out.dtype, {queries.dtype, working_type()});
  problem.out = take_result("out", out, problem.value_width);
  if (options.logsumexp) {
    require_type("logsumexp", options.logsumexp->dtype, {working_type()});
    problem.logsumexp = take_result("logsumexp", *options.logsumexp, 1);
  }
  if (given_gradients == nullptr) return;
  if (!options.logsumexp) checks.refuse("logsumexp is not set, but must be what attention wrote");
  if (options.sequences.page_table || problem.any_order || keys.dtype != queries.dtype) {
    fail(Status::unsupported, checks.operation, ": a paged or e4m3 cache and any_order have no gradients");
  }
  if (given_gradients->bias && !options.bias) checks.refuse("the bias has a gradient, but is not set");
  if (given_gradients->sinks && !options.sinks) checks.refuse("the sinks have a gradient, but are not set");
  take_gradients(*given_gradients);
}

DType AttentionCall::working_type() const {
  return problem.queries.dtype == DType::f64 ? DType::f64 : DType::f32;
}

HeadsShape AttentionCall::query_shape(std::int64_t width) const {
  return {problem.query_batch, problem.query_tokens, problem.heads, width};
}

void AttentionCall::take_inputs(const ConstHeadsView& queries, const ConstHeadsView& keys,
                                const ConstHeadsView& values) {
  if (problem.any_order) {
    require_type("queries", queries.dtype, {DType::f16, DType::bf16, DType::f32});
    require_type("keys", keys.dtype, {DType::f16, DType::bf16, DType::f32, DType::e4m3});
    require_type("values", values.dtype, {DType::f16, DType::bf16, DType::f32, DType::e4m3});
  } else {
    require_type("queries", queries.dtype, kAnyFloat);
    require_type("keys", keys.dtype,
                 {queries.dtype, arith::is_half(queries.dtype) ? DType::e4m3 : queries.dtype});
    require_type("values", values.dtype, {keys.dtype});
  }
  problem.queries = read("queries", queries);
  problem.keys = read("keys", keys);
  problem.values = read("values", values);
  require_shape("keys", keys, {keys.batch, keys.tokens, keys.heads, queries.width});
  require_shape("values", values, {keys.batch, keys.tokens, keys.heads, values.width});
  if (keys.heads == 0 ? queries.heads != 0 : queries.heads % keys.heads != 0) {
    checks.refuse("the ", keys.heads, " key heads do not divide the ", queries.heads, " query heads");
  }
  problem.query_batch = static_cast<int>(queries.batch);
  problem.query_tokens = static_cast<int>(queries.tokens);
  problem.key_batch = static_cast<int>(keys.batch);
  problem.key_tokens = static_cast<int>(keys.tokens);
  problem.heads = static_cast<int>(queries.heads);
  problem.key_heads = static_cast<int>(keys.heads);
  problem.key_width = static_cast<int>(keys.width);
  problem.value_width = static_cast<int>(values.width);
}

void AttentionCall::take_numbers(const AttentionOptions& options) {
  const double scale =
      options.scale.value_or(1 / std::sqrt(std::max(problem.key_width, 1))) * options.key_scale;
  if (!std::isfinite(scale)) checks.refuse("scale times key_scale is ", scale, " but must be finite");
  if (!std::isfinite(options.value_scale)) {
    checks.refuse("value_scale is ", options.value_scale, " but must be finite");
  }
  if (options.soft_cap != 0 && !is_moderate(options.soft_cap)) {
    checks.refuse("soft_cap is ", options.soft_cap, " but must be 0, or from 2^-32 to 2^32");
  }
  if (options.window < 0) checks.refuse("window is ", options.window, " but cannot be negative");
  if (options.alignment != QueryAlignment::last && options.alignment != QueryAlignment::first) {
    checks.refuse("there is no alignment ", static_cast<int>(options.alignment));
  }
  const bool capped = options.soft_cap != 0;
  const double unit = capped ? options.soft_cap : is_moderate(scale) ? scale : 1;
  problem.factors = {.capped = capped,
                     .first = scale / unit,
                     .per_unit = 1 / unit,
                     .to_exponent = unit * std::numbers::log2e,
                     .scale = scale,
                     .value_scale = options.value_scale};
  problem.window = static_cast<int>(std::min<std::int64_t>(options.window, kMaxAttentionLength));
  problem.causal = options.causal;
  problem.aligns_first = options.alignment == QueryAlignment::first;
}

void AttentionCall::take_sequences(const Sequences& sequences) {
  const auto require_packed = [this](const char* starts, const char* what, int batch) {
    if (batch != 1) checks.refuse(starts, " is set, so the batch of ", what, " must be 1, but it is ", batch);
  };
  std::int64_t count = problem.query_batch;
  if (sequences.query_starts) {
    require_packed("query_starts", "queries", problem.query_batch);
    count = std::clamp<std::int64_t>(sequences.query_starts->size, 1, kMaxAttentionLength) - 1;
    problem.query_starts = read_integers("query_starts", *sequences.query_starts, count + 1);
  }
  problem.sequences = static_cast<int>(count);
  problem.most_keys = problem.key_tokens;
  if (sequences.page_table) {
    const ConstMatrixView& table = *sequences.page_table;
    if (sequences.key_starts) checks.refuse("key_starts and page_table cannot both be set");
    require_type("page_table", table.dtype, {DType::i32});
    note_input({"page_table", table});
    if (table.rows != count) checks.refuse("page_table has ", table.rows, " rows, for ", count, " sequences");
    const std::int64_t room = std::min<std::int64_t>(table.cols, kMaxAttentionLength) * problem.key_tokens;
    if (room > 0 && problem.key_batch == 0) checks.refuse("page_table lists pages, but the cache has none");
    problem.most_keys = static_cast<int>(std::min<std::int64_t>(room, kMaxAttentionLength));
    problem.page_table = {static_cast<const std::int32_t*>(never_null(table.data)), table.col_stride};
    problem.page_table_stride = table.row_stride;
  } else if (sequences.key_starts) {
    require_packed("key_starts", "keys", problem.key_batch);
    problem.key_starts = read_integers("key_starts", *sequences.key_starts, count + 1);
  } else if (problem.key_batch != count) {
    checks.refuse("there are ", count, " sequences, but the batch of keys is ", problem.key_batch);
  }
  if (sequences.key_lengths)
    problem.key_lengths = read_integers("key_lengths", *sequences.key_lengths, count);
  if (sequences.dropped_keys) {
    if (problem.window == 0) checks.refuse("dropped_keys is set, but there is no window");
    problem.dropped_keys = read_integers("dropped_keys", *sequences.dropped_keys, count);
  }
}

StridedHeads<const void> AttentionCall::read_scores(const char* name, const ConstScoresView& view) {
  StridedHeads<const void> taken = read(name, view);
  taken.data = never_null(taken.data);
  // Only the device knows the lengths, so these elements may be all that a sequence has room for.
  const bool lengths_vary = problem.key_starts.data != nullptr || problem.key_lengths.data != nullptr;
  const HeadsShape own = shape_of(view);
  HeadsShape shape = query_shape(lengths_vary && view.width > 0 ? view.width : problem.most_keys);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = own[axis] == 1 ? 1 : shape[axis];
  require_shape(name, view, shape);
  if (view.width != 1) problem.most_keys = std::min(problem.most_keys, static_cast<int>(view.width));
  return taken;
}

void AttentionCall::take_scores(const AttentionOptions& options) {
  const auto read_flags = [this](const char* name, const std::optional<ConstScoresView>& view) {
    if (!view) return StridedHeads<const void>{};
    require_type(name, view->dtype, {DType::i8});
    return read_scores(name, *view);
  };
  problem.mask = read_flags("mask", options.mask);
  problem.kept = read_flags("kept", options.kept);
  if (options.bias) {
    require_type("bias", options.bias->dtype, {DType::f16, DType::bf16, DType::f32, working_type()});
    problem.bias = read_scores("bias", *options.bias);
  }
  const auto read_per_head = [this](const char* name, const std::optional<ConstVectorView>& view) {
    if (!view) return PerHead{};
    require_type(name, view->dtype, kAnyFloat);
    if (view->size != problem.heads) {
      checks.refuse(name, " has ", view->size, " elements, for ", problem.heads, " query heads");
    }
    note_input({name, *view});
    return PerHead{never_null(view->data), view->dtype, view->stride};
  };
  problem.alibi_slopes = read_per_head("alibi_slopes", options.alibi_slopes);
  problem.sinks = read_per_head("sinks", options.sinks);
}

void AttentionCall::choose_arithmetic(const AttentionOptions& options, Arithmetic tensor_cores) {
  const auto not_offered = [this](const auto&... parts) {
    fail(Status::unsupported, checks.operation, ": ", parts...);
  };
  if (problem.any_order) {
    if (options.arithmetic || options.kept) not_offered("any_order takes no arithmetic, and no kept");
    if (problem.key_width > arith::kMaxAnyOrderWidth || problem.most_keys > arith::kMaxAnyOrderKeys) {
      not_offered("any_order takes room for up to ", arith::kMaxAnyOrderKeys, " keys of up to ",
                  arith::kMaxAnyOrderWidth, " elements, not ", problem.most_keys, " of ", problem.key_width);
    }
    problem.arithmetic = Arithmetic::integer;
    return;
  }
  const bool halves = arith::is_half(problem.queries.dtype);
  problem.arithmetic = options.arithmetic.value_or(halves ? tensor_cores : Arithmetic::ieee);
  if (!exists(problem.arithmetic))
    checks.refuse("there is no arithmetic ", static_cast<int>(problem.arithmetic));
  if (problem.arithmetic == Arithmetic::ieee) return;
  if (!halves || !is_tensor_core(problem.arithmetic)) {
    not_offered("the ", name(problem.arithmetic), " arithmetic is not offered for ",
                name(problem.queries.dtype), "; the nearest is ieee");
  }
}

// What the forward pass writes, and the backward pass reads.
StridedHeads<void> AttentionCall::take_result(const char* name, const ConstHeadsView& view,
                                              std::int64_t width) {
  require_shape(name, view, query_shape(width));
  void* data = const_cast<void*>(view.data);
  if (!gradients) {
    return write(name, {data, view.dtype, view.batch, view.tokens, view.heads, view.width, view.batch_stride,
                        view.token_stride, view.head_stride, view.element_stride});
  }
  const StridedHeads<const void> taken = read(name, view);
  return {data, taken.dtype, taken.batch_stride, taken.token_stride, taken.head_stride, taken.element_stride};
}

void AttentionCall::take_gradients(const AttentionGradients& given) {
  const DType input = problem.queries.dtype;
  const auto take = [this](const char* name, const HeadsView& view, DType dtype, const HeadsShape& shape) {
    require_type(name, view.dtype, {dtype, working_type()});
    require_shape(name, view, shape);
    return write(name, view);
  };
  const auto key_shape = [this](std::int64_t width) {
    return HeadsShape{problem.key_batch, problem.key_tokens, problem.key_heads, width};
  };
  require_type("the gradient of out", given.out.dtype, {input});
  require_shape("the gradient of out", given.out, query_shape(problem.value_width));
  gradients->out = read("the gradient of out", given.out);
  gradients->queries = take("the gradient of queries", given.queries, input, query_shape(problem.key_width));
  gradients->keys = take("the gradient of keys", given.keys, input, key_shape(problem.key_width));
  gradients->values = take("the gradient of values", given.values, input, key_shape(problem.value_width));
  if (given.bias) {
    gradients->bias =
        take("the gradient of bias", *given.bias, working_type(), query_shape(problem.most_keys));
  }
  if (given.sinks)
    gradients->sinks = take("the gradient of sinks", *given.sinks, working_type(), query_shape(1));
}

void AttentionCall::check_arrays_on_host() const {
  const auto require = [this](const char* name, const Integers& array, std::int64_t index, int least,
                              int most) {
    if (array.data == nullptr || (array[index] >= least && array[index] <= most)) return;
    checks.refuse(name, "[", index, "] is ", array[index], " but must be from ", least, " to ", most);
  };
  for (int number = 0; number < problem.sequences; ++number) {
    const arith::Sequence sequence = arith::find_sequence(problem, number);
    require("query_starts", problem.query_starts, number, 0, problem.query_tokens);
    require("query_starts", problem.query_starts, number + 1, sequence.first_query, problem.query_tokens);
    require("key_starts", problem.key_starts, number, 0, problem.key_tokens);
    const int room = problem.key_lengths.data != nullptr ? problem.key_tokens : problem.most_keys;
    require("key_starts", problem.key_starts, number + 1, sequence.first_key,
            std::min(problem.key_tokens, sequence.first_key + room));
    require("key_lengths", problem.key_lengths, number, 0, sequence.keys);
    require("dropped_keys", problem.dropped_keys, number, 0, kMaxAttentionLength - sequence.keys);
    if (!problem.is_paged() || sequence.keys == 0) continue;
    // A window's cache may have given up the pages that no query sees.
    const bool skips = problem.window > 0 && !problem.is_masked();
    const int first = skips ? std::max(sequence.diagonal - problem.window + 1, 0) : 0;
    for (int page = first / problem.key_tokens; page <= (sequence.keys - 1) / problem.key_tokens; ++page) {
      const int listed =
          problem.page_table.data[number * problem.page_table_stride + page * problem.page_table.stride];
      if (listed >= 0 && listed < problem.key_batch) continue;
      checks.refuse("page_table[", number, "][", page, "] is ", listed, ", but the cache has ",
                    problem.key_batch, " pages");
    }
  }
}

}  // namespace repro::core
