// Every SIMD target of a CPU against the model. The model is slow, so the calls are cut down to suit it.
#include "kernels/cpu/target.hpp"
#include "src/core/backend.hpp"
#include "tests/attention/attention_specs.hpp"
#include "tests/attention/attention_testing.hpp"

namespace repro::tests {
namespace {

class AttentionOnCpu : public ::testing::TestWithParam<std::string> {
 protected:
  static AttentionSpec base(AttentionPass pass, DType input, std::optional<Arithmetic> arithmetic,
                            std::int64_t group) {
    return {.pass = pass,
            .sequences = {{37, 600}, {37, 140}},
            .group = group,
            .key_width = group == 1 ? 24 : 8,
            .value_width = 8,
            .input = input,
            .arithmetic = arithmetic,
            .causal = true};
  }

  static void expect_models_bits(const std::vector<AttentionSpec>& specs, double operations) {
    const Context context = Context::cpu({.threads = 2});
    for (const AttentionSpec& spec : specs) {
      const AttentionSample sample(within(spec, operations));
      const AttentionResults expected = model_results(sample);
      for (const cpu::Target target : cpu::supported_targets()) {
        core::Backend::of(context).tuning.cpu_target = target;
        ASSERT_TRUE(same_results(sample.run(context, Device::cpu), expected))
            << name(target) << ": " << describe(sample.spec);
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(With, AttentionOnCpu, ::testing::ValuesIn(attention_features()),
                         [](const auto& instance) { return instance.param; });

TEST_P(AttentionOnCpu, GivesTheModelsBits) {
  using enum DType;
  using enum Arithmetic;
  for (const AttentionPass pass : {AttentionPass::ordered, AttentionPass::backward}) {
    expect_models_bits(specs_of_feature(GetParam(), {base(pass, bf16, hopper, 1), base(pass, f16, hopper, 2),
                                                     base(pass, bf16, ampere, 2), base(pass, f16, ampere, 1),
                                                     base(pass, bf16, std::nullopt, 2)}),
                       1e6);
    expect_models_bits(specs_of_feature(GetParam(), {base(pass, f32, ieee, 2), base(pass, f64, ieee, 1),
                                                     base(pass, bf16, ieee, 1)}),
                       1e6);
  }
  constexpr auto kAnyOrder = AttentionPass::any_order;
  expect_models_bits(specs_of_feature(GetParam(), {base(kAnyOrder, f32, {}, 2), base(kAnyOrder, f16, {}, 1),
                                                   base(kAnyOrder, bf16, {}, 1)}),
                     1e6);
}

}  // namespace
}  // namespace repro::tests
