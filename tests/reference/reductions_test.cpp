// The references for reductions, against results worked out and each other.
#include <cmath>

#include "reference/error_bound.hpp"
#include "reference/exact_integer.hpp"
#include "reference/exact_mpfr.hpp"
#include "reference/formats.hpp"
#include "reference/ordered_tree.hpp"
#include "tests/support/reduce_testing.hpp"

namespace repro::tests {
namespace {

using Terms = std::vector<double>;
using enum DType;

TEST(Mpfr, RoundsOnceAtEveryEdgeOfAFormat) {
  using reference::exact_dot;
  using reference::exact_sum;
  EXPECT_EQ(exact_sum(Terms{1, 0x1p-8}, bf16), 0x3F80U);
  EXPECT_EQ(exact_sum(Terms{1, 0x1p-8, 0x1p-1074}, bf16), 0x3F81U);
  EXPECT_EQ(exact_sum(Terms{65520, -0x1p-1074}, f16), 0x7BFFU);
  EXPECT_EQ(exact_sum(Terms{65520}, f16), 0x7C00U);
  EXPECT_EQ(exact_sum(Terms{0x3p-150, -0x1p-900}, f32), 1U);
  EXPECT_EQ(exact_sum(Terms{0x3p-150}, f32), 2U);
  EXPECT_EQ(exact_sum(Terms{-0x1p-150}, f32), 0x80000000U);
  EXPECT_EQ(exact_sum(Terms{-0.0, -0.0}, f32), 0U);
  EXPECT_EQ(exact_sum(Terms{INFINITY, -INFINITY}, f64), 0x7FFFFFFFFFFFFFFFU);
  EXPECT_EQ(exact_dot(Terms{0x1p-1074, 0x1p-1074}, Terms{0.5, 0x1p-1074}, f64), 1U);
  EXPECT_EQ(reference::exact_asum(Terms{-1, 2, -4}, f16), 0x4700U);
}

TEST(Mpfr, TakesTheRootOfOneSquareOrTwo) {
  support::RandomValues random(Values::whole_range, f64, 1);
  for (int trial = 0; trial < 1000; ++trial) {
    const double value = reference::value_of(random.next(), f64);
    for (const DType output : kAllTypes) {
      ASSERT_EQ(reference::exact_nrm2(Terms{value}, output), reference::round_to(std::abs(value), output))
          << value;
    }
  }
  EXPECT_EQ(reference::exact_nrm2(Terms{1, -1}, f64), reference::round_to(std::sqrt(2.0), f64));
}

TEST(TreeModel, AddsAdjacentPairsInTheAccumulatorType) {
  const auto sum = [](const Terms& x, DType input) {
    return reference::value_of(reference::ordered_sum(x, input, f64), f64);
  };
  EXPECT_EQ(sum({0x1p24, 1, 1, -0x1p24}, f32), 1);
  EXPECT_EQ(sum({0x1p24, 0, 1, 1, -0x1p24}, bf16), 2);
  EXPECT_EQ(sum({0x1p24, 1, 1, -0x1p24}, f64), 2);
  EXPECT_EQ(reference::ordered_sum(Terms{-0.0, -0.0}, f32, f32), 0U);
  // A fused multiply-add would leave 2^-46.
  EXPECT_EQ(reference::ordered_dot(Terms{1 + 0x1p-23, 1 + 0x1p-22}, Terms{1 + 0x1p-23, -1}, f32, f32), 0U);
}

TEST(ExactInteger, CountsInTheLeastProduct) {
  reference::Digits expected{};
  expected[0] = 12;
  expected[2148 / 32] = 1U << (2148 % 32 + 2);
  EXPECT_EQ(reference::exact_digits(Terms{0x1p-1074, -4}, Terms{0x3p-1074, -0.25}, 2), expected);
  expected.fill(0xFFFFFFFF);
  EXPECT_EQ(reference::exact_digits(Terms{-0x1p-1074}, Terms{0x1p-1074}), expected);
}

// Otherwise the tests that use them would compare infinities, or sums that any method gets right.
TEST(CancellingSamples, LeaveASmallResultThatTheTreeMisses) {
  for (const DType input : {bf16, f32, f64}) {
    for (const Reduction operation : {Reduction::sum, Reduction::dot}) {
      const ReductionSample sample({operation, 1001, 1, input, f64, Values::whole_range, /*cancel=*/true});
      const double exact = reference::element(expected_result(sample, Mode::exact).view(), 0, 0);
      EXPECT_NE(exact, 0);
      EXPECT_LT(std::abs(exact), 48);
      EXPECT_NE(reference::element(expected_result(sample, Mode::ordered).view(), 0, 0), exact);
    }
  }
}

double share_of_tree_bound(const ReductionSample& sample) {
  static const Context cpu = Context::cpu();
  const HostMatrix root = PlacedReduction(sample, Device::cpu).run(cpu, Mode::ordered);
  const Terms x = reference::row_values(sample.x.view(), 0);
  const Terms y = sample.spec.operation == Reduction::dot ? reference::row_values(sample.y.view(), 0)
                                                          : Terms(x.size(), 1);
  return reference::dot_error(x, y, reference::element(root.view(), 0, 0)) /
         reference::tree_error_bound(sample.spec.input, x, y);
}

TEST(TreeErrorBound, HoldsAgainstMpfr) {
  for (const Reduction operation : {Reduction::sum, Reduction::dot}) {
    for (const DType input : kAllTypes) {
      for (const Values values : {Values::full_precision, Values::spread, Values::near_two, Values::tiny}) {
        for (const int length : {1, 2, 7, 100, 20'000}) {
          const ReductionSample sample({operation, length, 1, input, f64, values});
          EXPECT_LE(share_of_tree_bound(sample), 1) << describe(sample.spec);
        }
      }
    }
  }
}

// At every level the sum of 1 meets half of its last place, and loses it.
TEST(TreeErrorBound, IsNearlyReached) {
  for (const auto& [input, half_place] : {std::pair{f32, 0x1p-24}, {f64, 0x1p-53}}) {
    ReductionSample sample({Reduction::sum, 1 << 16, 1, input, input});
    sample.x.fill(0);
    sample.x.set(0, 0, 1);
    for (int level = 0; level < 16; ++level) sample.x.set(0, 1 << level, half_place);
    EXPECT_THAT(share_of_tree_bound(sample), ::testing::AllOf(::testing::Gt(0.9), ::testing::Le(1)));
  }
}

}  // namespace
}  // namespace repro::tests
