// The intervals from which a CPU decides exact sums.
#include <cmath>

#include "kernels/reduce/cpu/kernels.hpp"
#include "tests/support/cpu_targets.hpp"
#include "tests/support/reduce_testing.hpp"

namespace repro::tests {
namespace {

using cpu::Precision;

class Estimate : public CpuTargetTest {
 protected:
  [[nodiscard]] arith::Enclosure of(const ConstVectorView& x, const ConstVectorView& y, Terms terms,
                                    Precision precision) const {
    return cpu::kernels_for<cpu::SumKernels>(*core::Backend::of(context).tuning.cpu_target)
        .estimate({x.data, y.data, static_cast<int>(x.size), x.dtype, terms, false}, precision);
  }

  static std::vector<double> normal_terms(int count, std::uint64_t seed) {
    support::RandomValues random(Values::fine_normal, DType::f64, seed);
    std::vector<double> terms(count);
    for (double& term : terms) term = std::bit_cast<double>(random.next());
    return terms;
  }

  [[nodiscard]] bool anchor_holds(const std::vector<double>& terms) const {
    const ConstVectorView x = vector_view(terms.data(), std::ssize(terms));
    return of(x, x, Terms::values, Precision::anchored).low !=
           of(x, x, Terms::values, Precision::two_words).low;
  }
};
REPRO_RUN_ON_EACH_CPU_TARGET(Estimate);

// Its sign is right even where it underflows.
double excess_over(Accumulator sum, double head, double rest) {
  sum.add(-head);
  sum.add(-rest);
  return sum == Accumulator() ? 0 : std::copysign(1.0, sum.round<double>());
}

TEST_P(Estimate, HoldsTheSumAtEveryPrecision) {
  constexpr std::array kValues{Values::fine_normal, Values::full_precision, Values::near_two, Values::spread,
                               Values::sparse,      Values::half_range,     Values::tiny,     Values::least};
  int finite = 0;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    const ReductionSample sample({.operation = Reduction::dot,
                                  .length = static_cast<std::int64_t>(cpu::kMaxRunLength - seed * 10),
                                  .input = seed % 3 == 0 ? DType::f32 : DType::f64,
                                  .values = kValues.at(seed / 2 % kValues.size()),
                                  .seed = seed});
    const ConstVectorView x = support::first_row(sample.x.view());
    const ConstVectorView y = support::first_row(sample.y.view());
    const Terms terms = seed % 2 == 0 ? Terms::values : Terms::products;
    Accumulator sum;
    terms == Terms::values ? sum.add(context, x) : sum.add_products(context, x, y);
    for (const Precision precision : {Precision::one_word, Precision::anchored, Precision::two_words}) {
      const auto [head, low, high] = of(x, y, terms, precision);
      if (!std::isfinite(head + low + high)) continue;
      ++finite;
      EXPECT_GE(excess_over(sum, head, low), 0) << describe(sample.spec);
      EXPECT_LE(excess_over(sum, head, high), 0) << describe(sample.spec);
    }
  }
  EXPECT_GT(finite, 1000);
}

TEST_P(Estimate, HoldsTheSumOfEachRowOfABand) {
  constexpr std::array kValues{Values::fine_normal, Values::near_two, Values::spread, Values::half_range,
                               Values::tiny};
  constexpr int kRows = 19;
  const auto& kernels = cpu::kernels_for<cpu::SumKernels>(*core::Backend::of(context).tuning.cpu_target);
  int finite = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const auto length = static_cast<int>(1 + seed * seed);
    const ReductionSample sample({.operation = Reduction::gemv,
                                  .length = length,
                                  .results = kRows,
                                  .input = seed % 2 == 0 ? DType::f32 : DType::f64,
                                  .values = kValues.at(seed % kValues.size()),
                                  .x = Storage::columns,
                                  .seed = seed});
    const ConstMatrixView x = sample.x.view();
    const ConstVectorView y = support::first_row(sample.y.view());
    const Terms terms = seed % 3 == 0 ? Terms::values : Terms::products;
    for (const Precision precision : {Precision::one_word, Precision::two_words}) {
      std::array<arith::Enclosure, kRows> enclosures{};
      kernels.estimate_band({{x.data, y.data, length, x.dtype, terms, false}, kRows, x.col_stride, 1},
                            precision, enclosures.data());
      for (int row = 0; row < kRows; ++row) {
        const auto [head, low, high] = enclosures.at(row);
        if (!std::isfinite(head + low + high)) continue;
        ++finite;
        const ConstVectorView line{static_cast<const char*>(x.data) + row * size_of(x.dtype), x.dtype, length,
                                   x.col_stride};
        Accumulator sum;
        terms == Terms::values ? sum.add(context, line) : sum.add_products(context, line, y);
        EXPECT_GE(excess_over(sum, head, low), 0) << describe(sample.spec);
        EXPECT_LE(excess_over(sum, head, high), 0) << describe(sample.spec);
      }
    }
  }
  EXPECT_GT(finite, 1400);
}

TEST_P(Estimate, LeavesItsAnchorWhenATermIsTooLargeForIt) {
  const std::vector<double> usual = normal_terms(1000, 1);
  EXPECT_TRUE(anchor_holds(usual));
  for (const double outlier : {1e6, -1e6}) {
    std::vector<double> terms = usual;
    terms[500] = outlier;
    terms[500 + 32] = -outlier;  // in the same lane, which so ends near the anchor
    EXPECT_FALSE(anchor_holds(terms));
  }
}

TEST_P(Estimate, FromAnAnchorDoesNotDecideASumThatIsAlmostATie) {
  for (int seed = 0; seed < 100; ++seed) {
    std::vector<double> terms = normal_terms(1000, seed);
    terms[seed] *= 0x1p-60;  // so that the tails round
    terms[seed + 200] *= 0x1p-45;
    Accumulator rest;
    rest.add(context, vector_view(terms.data(), std::ssize(terms)));
    const auto below = rest.round<double>();
    const double above = std::nextafter(below, INFINITY);
    for (rest.add(-below); rest != Accumulator(); rest.add(terms.back()))
      terms.push_back(-rest.round<double>());
    const bool up = seed % 2 == 0;
    terms.insert(terms.end(), {(above - below) / 2, up ? 0x1p-200 : -0x1p-200});

    ASSERT_TRUE(anchor_holds(terms));
    double total = 0;
    sum(context, vector_view(terms.data(), std::ssize(terms)), &total, {Mode::exact});
    EXPECT_EQ(total, up ? above : below) << seed;
  }
}

}  // namespace
}  // namespace repro::tests
