#include "repro/attention.hpp"

#include "kernels/arith/float_environment.hpp"
#include "src/core/attention/call.hpp"
#include "src/core/attention/plan.hpp"
#include "src/core/backend.hpp"

namespace repro {
namespace {

void run_with_heads(core::Backend& backend, const auto& call) {
  if (call.has_output()) backend.run(call);
}

// Checks the arguments, and gives the call to `use`.
auto with_attention_call(const Context& context, const auto& use, const auto&... arguments) {
  const cpu::DefaultFloatEnvironment environment;
  core::Backend& backend = core::Backend::of(context);
  const core::AttentionCall call(arguments..., backend.tensor_core_arithmetic());
  if (const core::Gpu* const gpu = backend.gpu())
    gpu->require(call.problem.arithmetic, call.checks.operation);
  return use(backend, call);
}

ScratchSize scratch_of_attention(const core::Backend& backend, const core::AttentionCall& call) {
  if (backend.gpu() == nullptr || !call.has_output()) return {};
  return core::scratch_size(call, *backend.gpu());
}

}  // namespace

void attention(const Context& context, const ConstHeadsView& queries, const ConstHeadsView& keys,
               const ConstHeadsView& values, const HeadsView& out, const AttentionOptions& options) {
  with_attention_call(context, run_with_heads<core::AttentionCall>, queries, keys, values, out, nullptr,
                      options);
}

ScratchSize attention_scratch_size(const Context& context, const ConstHeadsView& queries,
                                   const ConstHeadsView& keys, const ConstHeadsView& values,
                                   const ConstHeadsView& out, const AttentionOptions& options) {
  return with_attention_call(context, scratch_of_attention, queries, keys, values, out, nullptr, options);
}

void attention_backward(const Context& context, const ConstHeadsView& queries, const ConstHeadsView& keys,
                        const ConstHeadsView& values, const ConstHeadsView& out,
                        const AttentionGradients& gradients, const AttentionOptions& options) {
  with_attention_call(context, run_with_heads<core::AttentionCall>, queries, keys, values, out, &gradients,
                      options);
}

ScratchSize attention_backward_scratch_size(const Context& context, const ConstHeadsView& queries,
                                            const ConstHeadsView& keys, const ConstHeadsView& values,
                                            const ConstHeadsView& out, const AttentionGradients& gradients,
                                            const AttentionOptions& options) {
  return with_attention_call(context, scratch_of_attention, queries, keys, values, out, &gradients, options);
}

void write_cache(const Context& context, const ConstHeadsView& keys, const ConstHeadsView& values,
                 const HeadsView& key_cache, const HeadsView& value_cache, const ConstVectorView& slots,
                 const CacheOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  run_with_heads(core::Backend::of(context),
                 core::CacheCall(keys, values, key_cache, value_cache, slots, options));
}

}  // namespace repro
