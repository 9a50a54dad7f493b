// Threads that outnumber the heads share each head's keys. The model is too slow for lengths that show it.
#include <algorithm>

#include "tests/attention/attention_specs.hpp"
#include "tests/attention/attention_testing.hpp"

namespace repro::tests {
namespace {

AttentionSpec long_decoding(AttentionPass pass, DType input, std::int64_t queries) {
  return {.pass = pass,
          .sequences = {{queries, 5300}},
          .group = 3,
          .key_width = 16,
          .input = input,
          .causal = true};
}

class AttentionThreads : public ::testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(With, AttentionThreads,
                         ::testing::Values("Plain", "Pages", "Emptiness", "Windows", "DroppedKeys",
                                           "AlibiAndSinks", "MaskOfLeftPadding", "MaskOfHoles",
                                           "NanInLateKeys", "HugeScores"),
                         [](const auto& instance) { return instance.param; });

TEST_P(AttentionThreads, ChangeNoBit) {
  const Context one = Context::cpu({.threads = 1});
  const Context many = Context::cpu({.threads = 13});
  for (const AttentionSpec& spec :
       specs_of_feature(GetParam(), {long_decoding(AttentionPass::ordered, DType::bf16, 5),
                                     long_decoding(AttentionPass::any_order, DType::f16, 5),
                                     long_decoding(AttentionPass::backward, DType::f32, 5)})) {
    const AttentionSample sample(within(spec, 1e7));
    ASSERT_TRUE(same_results(sample.run(many, Device::cpu), sample.run(one, Device::cpu)))
        << describe(sample.spec);
  }
}

TEST(AttentionOfOneQuery, UsesEveryThread) {
  constexpr int kThreads = 8;
  for (const AttentionPass pass : {AttentionPass::ordered, AttentionPass::any_order}) {
    int most_workers = 0;
    const auto in_turn = [&](int workers, const auto& work) {
      most_workers = std::max(most_workers, workers);
      for (int worker = 0; worker < workers; ++worker) work(worker);
    };
    const AttentionSample sample(long_decoding(pass, DType::f32, 1));
    EXPECT_TRUE(
        same_results(sample.run(Context::cpu({.threads = kThreads, .parallel_for = in_turn}), Device::cpu),
                     model_results(sample)));
    EXPECT_EQ(most_workers, kThreads);
  }
}

}  // namespace
}  // namespace repro::tests
