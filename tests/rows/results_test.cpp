// Operations on rows give the plain model's bits, and the results that the header promises.
#include "tests/rows/rows_testing.hpp"
#include "tests/support/cpu_targets.hpp"

namespace repro::tests {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;

constexpr double kInfinity = INFINITY;

using RowResults = OnEachDevice<RowsTest>;
REPRO_RUN_ON_EACH_DEVICE(RowResults);

TEST_P(RowResults, SmallSamplesGiveTheModelsBits) {
  for (std::uint64_t seed = 0; seed < 600; ++seed)
    expect_models_bits(RowsSample(random_rows_spec(seed, 6000)));
}

TEST_P(RowResults, LongRowsGiveTheModelsBits) {
  for (std::uint64_t seed = 1000; seed < 1000 + 2 * kRowFunctions; ++seed) {
    RowsSpec spec = random_rows_spec(seed, 1);
    spec.stack = {};
    spec.length = 4 * (17'000 + 2500 * static_cast<std::int64_t>(seed % 23)) + spec.length % 4;
    expect_models_bits(RowsSample(spec));
  }
}

TEST_P(RowResults, EveryHalfPrecisionActivationIsTheModels) {
  for (const RowFunction function :
       {RowFunction::sigmoid, RowFunction::silu, RowFunction::gelu, RowFunction::gelu_tanh}) {
    for (const DType input : {DType::f16, DType::bf16}) {
      RowsSample sample({function, 1, 1 << 16, input});
      for (int bits = 0; bits < 1 << 16; ++bits) sample.x.set_bits(0, bits, bits);
      expect_models_bits(sample);
    }
  }
}

TEST_P(RowResults, ArgmaxTakesTheFirstOfTiesAndNanAboveAll) {
  const auto argmax_of = [&](const Row& x) { return run(RowFunction::argmax, x)[0]; };
  EXPECT_EQ(argmax_of({1, 3, 3, 2}), 1);
  EXPECT_EQ(argmax_of({-1, -0.0, 0.0}), 1);
  EXPECT_EQ(argmax_of({-1, 0.0, -0.0}), 1);
  EXPECT_EQ(argmax_of({kInfinity, 0, -NAN, NAN}), 2);
  EXPECT_EQ(argmax_of({-kInfinity, -kInfinity, -kInfinity}), 0);
  for (const int length : {40'000, 300'001}) {
    for (const double greatest : {1.0, double{NAN}}) {
      Row x(length, -2.0);
      x[length / 2 + 5] = x[length / 2 + 130] = x.back() = greatest;
      EXPECT_EQ(argmax_of(x), length / 2 + 5);
    }
  }
}

TEST_P(RowResults, InfinitiesAndNansDoAsPromised) {
  using enum RowFunction;
  const Row masked(5, -kInfinity);
  EXPECT_THAT(run(softmax, masked), Each(IsNan()));
  EXPECT_THAT(run(log_softmax, masked), Each(IsNan()));
  EXPECT_THAT(run(safe_softmax, masked), Each(0));
  EXPECT_THAT(run(logsumexp, masked), ElementsAre(-kInfinity));
  EXPECT_THAT(run(softmax, {7, -kInfinity, 7}), ElementsAre(0.5, 0, 0.5));
  EXPECT_THAT(run(log_softmax, {3e38, -kInfinity}), ElementsAre(0, -kInfinity));
  EXPECT_THAT(run(logsumexp, {1, kInfinity}), ElementsAre(kInfinity));
  EXPECT_THAT(run(safe_softmax, {1, kInfinity}), Each(IsNan()));
  for (const RowFunction function : {softmax, safe_softmax, log_softmax, logsumexp, rms_norm, layer_norm}) {
    for (const double other : {-kInfinity, 1.0, kInfinity})
      EXPECT_THAT(run(function, {other, NAN, other}), Each(IsNan())) << name(function);
  }
  EXPECT_THAT(run(sigmoid, {-kInfinity, 0, kInfinity, NAN}), ElementsAre(0, 0.5, 1, IsNan()));
  for (const RowFunction function : {silu, gelu, gelu_tanh})
    EXPECT_THAT(run(function, {-kInfinity, 0, kInfinity, NAN}), ElementsAre(0, 0, kInfinity, IsNan()));
}

TEST_P(RowResults, EmptyShapesWork) {
  EXPECT_THAT(run(RowFunction::mean, {}), ElementsAre(IsNan()));
  EXPECT_THAT(run(RowFunction::logsumexp, {}), ElementsAre(-kInfinity));
  for (int index = 0; index < kRowFunctions; ++index) {
    const auto function = static_cast<RowFunction>(index);
    expect_models_bits(RowsSample({function, 0, 8}));
    if (function != RowFunction::argmax) expect_models_bits(RowsSample({function, 3, 0}));
  }
}

TEST(RowExample, OfTheManualGivesWhatItSays) {
  const Context cpu = Context::cpu({.threads = 1});
  std::array<float, 4> values{1, -1, 5, 2};
  std::array<float, 4> stream{1, -1, -2, 1};
  const std::array<float, 2> weight{0.5, 4};
  const auto x = row_major(values.data(), 2, 2);
  const auto residual = row_major(stream.data(), 2, 2);
  rms_norm(cpu, x, x,
           {.epsilon = 0, .weight = vector_view(weight.data(), 2), .residual = residual, .sum = residual});
  EXPECT_THAT(stream, ElementsAre(2, -2, 3, 3));
  EXPECT_THAT(values, ElementsAre(0.5, -4, 0.5, 4));

  softmax(cpu, residual, residual, {.zero_masked_rows = true});
  EXPECT_THAT(std::span(stream).last(2), Each(0.5));
  std::array<std::int64_t, 2> next{};
  argmax(cpu, x, next);
  EXPECT_THAT(next, ElementsAre(0, 1));

  // The middle axis of a 2 x 2 x 2 array.
  const std::array<float, 8> cube{0, 1, 2, 3, 4, 5, 6, 7};
  mean(cpu, strided_batch(col_major(cube.data(), 2, 2), 2, 4), vector_view(values.data(), 4));
  EXPECT_THAT(values, ElementsAre(1, 2, 5, 6));
}

using RowTargets = CpuTargetTest;
REPRO_RUN_ON_EACH_CPU_TARGET(RowTargets);

TEST_P(RowTargets, GiveTheModelsBits) {
  for (std::uint64_t seed = 2000; seed < 2300; ++seed) {
    const RowsSample sample(random_rows_spec(seed, 6000));
    EXPECT_TRUE(same_results(sample.run(context, Device::cpu), expected_results(sample)))
        << describe(sample.spec);
  }
}

}  // namespace
}  // namespace repro::tests
