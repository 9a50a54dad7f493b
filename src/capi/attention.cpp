#include "repro/attention.hpp"

#include "src/capi/gemm.hpp"

using namespace repro::capi;

namespace {

static_assert(REPRO_ALIGN_FIRST == static_cast<int>(repro::QueryAlignment::first));

bool flag_from(std::int64_t flag, const char* name) { return in_range(flag, 0, 1, name) == 1; }

double factor_from(double factor) { return factor == 0 ? 1 : factor; }

std::optional<double> score_scale_of(const repro_attention_args& args) {
  const bool zero = flag_from(args.zero_scale, "zero_scale");
  if (zero && args.scale != 0) refuse("zero_scale", " is set, but scale is not 0");
  return zero || args.scale != 0 ? std::optional(args.scale) : std::nullopt;
}

repro::AttentionOptions attention_options(const repro_attention_args& args) {
  const int alignment = in_range(args.alignment, REPRO_ALIGN_LAST, REPRO_ALIGN_FIRST, "alignment");
  return {.scale = score_scale_of(args),
          .causal = flag_from(args.causal, "causal"),
          .alignment = static_cast<repro::QueryAlignment>(alignment),
          .window = args.window,
          .soft_cap = args.soft_cap,
          .sequences = {.query_starts = optional_view_of(args.query_starts, "query_starts"),
                        .key_starts = optional_view_of(args.key_starts, "key_starts"),
                        .key_lengths = optional_view_of(args.key_lengths, "key_lengths"),
                        .page_table = optional_view_of(args.page_table, "page_table"),
                        .dropped_keys = optional_view_of(args.dropped_keys, "dropped_keys")},
          .mask = optional_view_of(args.mask, "mask"),
          .bias = optional_view_of(args.bias, "bias"),
          .alibi_slopes = optional_view_of(args.alibi_slopes, "alibi_slopes"),
          .sinks = optional_view_of(args.sinks, "sinks"),
          .kept = optional_view_of(args.kept, "kept"),
          .key_scale = factor_from(args.key_scale),
          .value_scale = factor_from(args.value_scale),
          .arithmetic = arithmetic_from(args.arithmetic),
          .any_order = flag_from(args.any_order, "any_order"),
          .logsumexp = optional_view_of(args.logsumexp, "logsumexp")};
}

repro_attention_args read_attention_args(const repro_attention_args* callers) {
  return read(callers, offsetof(repro_attention_args, scale));
}

// Calls a C++ function that has the arguments of `attention`.
auto call_forward(auto& function, const repro_context* context, const repro_attention_args* callers) {
  const repro_attention_args args = read_attention_args(callers);
  for (const repro_heads* gradient : {&args.grad_out, &args.grad_queries, &args.grad_keys, &args.grad_values,
                                      &args.grad_bias, &args.grad_sinks}) {
    require_unset(*gradient, "a gradient", " is set, but only the backward pass takes it");
  }
  return function(context_of(context), view_of(args.queries, "queries"), view_of(args.keys, "keys"),
                  view_of(args.values, "values"), view_of(args.out, "out"), attention_options(args));
}

// The same for those of `attention_backward`.
auto call_backward(auto& function, const repro_context* context, const repro_attention_args* callers) {
  const repro_attention_args args = read_attention_args(callers);
  const repro::AttentionGradients gradients{.out = view_of(args.grad_out, "grad_out"),
                                            .queries = view_of(args.grad_queries, "grad_queries"),
                                            .keys = view_of(args.grad_keys, "grad_keys"),
                                            .values = view_of(args.grad_values, "grad_values"),
                                            .bias = optional_view_of(args.grad_bias, "grad_bias"),
                                            .sinks = optional_view_of(args.grad_sinks, "grad_sinks")};
  return function(context_of(context), view_of(args.queries, "queries"), view_of(args.keys, "keys"),
                  view_of(args.values, "values"), view_of(args.out, "out"), gradients,
                  attention_options(args));
}

}  // namespace

repro_status repro_attention(const repro_context* context, const repro_attention_args* args) {
  return guarded([&] { call_forward(repro::attention, context, args); });
}

repro_status repro_attention_scratch_size(const repro_context* context, const repro_attention_args* args,
                                          uint64_t* minimum_bytes, uint64_t* preferred_bytes) {
  return guarded([&] {
    store(call_forward(repro::attention_scratch_size, context, args), minimum_bytes, preferred_bytes);
  });
}

repro_status repro_attention_backward(const repro_context* context, const repro_attention_args* args) {
  return guarded([&] { call_backward(repro::attention_backward, context, args); });
}

repro_status repro_attention_backward_scratch_size(const repro_context* context,
                                                   const repro_attention_args* args, uint64_t* minimum_bytes,
                                                   uint64_t* preferred_bytes) {
  return guarded([&] {
    store(call_backward(repro::attention_backward_scratch_size, context, args), minimum_bytes,
          preferred_bytes);
  });
}

repro_status repro_write_cache(const repro_context* context, const repro_write_cache_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_write_cache_args, key_scale));
    repro::write_cache(
        context_of(context), view_of(given.keys, "keys"), view_of(given.values, "values"),
        view_of(given.key_cache, "key_cache"), view_of(given.value_cache, "value_cache"),
        view_of(given.slots, "slots"),
        {.key_scale = factor_from(given.key_scale), .value_scale = factor_from(given.value_scale)});
  });
}
