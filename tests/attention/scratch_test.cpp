// The scratch that attention asks for, and what it does with less.
#include "src/core/attention/plan.hpp"
#include "tests/attention/attention_testing.hpp"
#include "tests/support/gpus.hpp"

namespace repro::tests {
namespace {

std::vector<AttentionSpec> specs_that_use_scratch() {
  using enum AttentionPass;
  return {{.sequences = {{200, 600}}, .causal = true},
          {.sequences = {{1, 3000}}, .group = 4, .key_layout = KeyLayout::paged},
          {.sequences = {{1, 1500}, {100, 100}}, .causal = true, .mask = MaskPattern::left_padding},
          {.pass = any_order, .sequences = {{1, 1500}}, .group = 2},
          {.pass = backward, .sequences = {{100, 200}}, .causal = true},
          {.pass = backward,
           .sequences = {{100, 200}},
           .group = 2,
           .mask = MaskPattern::holes,
           .axes = ScoreAxes::all}};
}

ScratchSize scratch_size_of(const Context& context, const PlacedAttention& placed, AttentionPass pass) {
  if (pass != AttentionPass::backward) {
    return attention_scratch_size(context, placed.queries, placed.keys, placed.values, placed.out,
                                  placed.options);
  }
  return attention_backward_scratch_size(context, placed.queries, placed.keys, placed.values, placed.out,
                                         placed.gradients, placed.options);
}

TEST(AttentionScratch, ACpuWantsNone) {
  for (const AttentionSpec& spec : specs_that_use_scratch()) {
    const AttentionSample sample(spec);
    EXPECT_EQ(scratch_size_of(Context::cpu({.threads = 1}), {sample, Device::cpu}, spec.pass).preferred_bytes,
              0);
  }
}

TEST(AttentionScratch, GrowsNoFasterThanTheLength) {
  for (const core::Gpu& gpu : {h100(), a10()}) {
    for (const bool decoding : {false, true}) {
      const auto size_at = [&](std::int64_t length) {
        const auto heads = [](std::int64_t tokens, std::int64_t count) {
          return heads_view(static_cast<const BFloat16*>(nullptr), 1, tokens, count, 128);
        };
        const ConstHeadsView queries = heads(decoding ? 1 : length, 32);
        const AttentionOptions options{
            .causal = true, .bias = heads_view(static_cast<const float*>(nullptr), 1, 1, 1, length)};
        return core::scratch_size(
            {queries, heads(length, 8), heads(length, 8), queries, nullptr, options, *gpu.arithmetic()}, gpu);
      };
      const ScratchSize shorter = size_at(1 << 15);
      const ScratchSize longer = size_at(1 << 20);
      EXPECT_LE(shorter.minimum_bytes, shorter.preferred_bytes);
      EXPECT_LE(longer.preferred_bytes, 32 * shorter.preferred_bytes);
    }
  }
}

using AttentionScratchOnGpu = OnGpu<DeviceTest>;

TEST_F(AttentionScratchOnGpu, TheMinimumIsEnoughAndLessIsRefused) {
  int refused = 0;
  for (const AttentionSpec& spec : specs_that_use_scratch()) {
    SCOPED_TRACE(describe(spec));
    const bool is_backward = spec.pass == AttentionPass::backward;
    AttentionSample sample(pinned(spec, arithmetic()));
    const AttentionResults expected = cpu_results(sample);
    if (is_backward) std::copy_n(expected.begin(), cases::kOfQueries, sample.blank.begin());
    PlacedAttention placed(sample, Device::cuda);
    const ScratchSize size = scratch_size_of(context(), placed, spec.pass);
    EXPECT_EQ(scratch_size_of(context().dry_run(), placed, spec.pass).preferred_bytes, size.preferred_bytes);
    const Buffer scratch(Device::cuda, size.preferred_bytes + 1);
    const auto call_with = [&](std::size_t bytes) {
      placed.reset();
      const Context gpu = Context::cuda(nullptr, {.scratch = Scratch{scratch.data() + 1, bytes}});
      is_backward ? placed.call_backward(gpu) : placed.call_forward(gpu);
    };
    for (const std::size_t bytes : {size.minimum_bytes, size.preferred_bytes}) {
      call_with(bytes);
      EXPECT_TRUE(same_results(placed.read(), expected)) << bytes << " bytes";
    }
    if (size.minimum_bytes == 0) continue;
    ++refused;
    EXPECT_THAT([&] { call_with(size.minimum_bytes - 1); },
                fails_with(Status::scratch_too_small, "bytes of scratch"));
    EXPECT_TRUE(same_results(placed.read(), sample.blank));
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace repro::tests
