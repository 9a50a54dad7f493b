// The CPU's ways of adding an array with no rounding: digits, bins, and one term at a time.
#include <cfenv>
#include <cmath>
#include <random>

#include "kernels/reduce/cpu/kernels.hpp"
#include "reference/exact_mpfr.hpp"
#include "tests/support/cpu_targets.hpp"
#include "tests/support/reduce_testing.hpp"

namespace repro::tests {
namespace {

class IntegerSums : public CpuTargetTest {
 protected:
  using Numbers = std::vector<double>;

  // Of either sign, with exponents from `least` to `greatest`.
  Numbers random_numbers(int count, int least, int greatest) {
    Numbers numbers(count);
    for (double& number : numbers) {
      const auto significand = std::bit_cast<double>((engine_() & 0x800FFFFFFFFFFFFF) | 0x3FF0000000000000);
      number = std::ldexp(significand, least + static_cast<int>(engine_() % (greatest - least + 1)));
    }
    return numbers;
  }

  // MPFR checks the leading bits, and adding the terms one by one checks them all. Without y it adds x.
  template <class T = double>
  ::testing::AssertionResult adds_exactly(Numbers x, Numbers y = {}) {
    const auto rounded = [](Numbers& numbers) {
      std::vector<T> elements;
      for (double& number : numbers) {
        if constexpr (std::is_class_v<T>) {
          elements.push_back(T::from_float(static_cast<float>(number)));
        } else {
          elements.push_back(static_cast<T>(number));
        }
        if constexpr (sizeof(T) < 8) number = static_cast<float>(elements.back());
      }
      return elements;
    };
    const std::vector<T> left = rounded(x);
    const std::vector<T> right = rounded(y);
    const ConstVectorView view = vector_view(left.data(), std::ssize(left));
    Accumulator whole;
    y.empty() ? whole.add(context, view)
              : whole.add_products(context, view, vector_view(right.data(), view.size));
    Accumulator one_by_one;
    for (std::size_t i = 0; i < x.size(); ++i) one_by_one.add_product(x[i], y.empty() ? 1 : y[i]);
    if (whole.save() != one_by_one.save())
      return ::testing::AssertionFailure() << "it differs from single terms";
    const std::uint64_t expected =
        y.empty() ? reference::exact_sum(x, DType::f64) : reference::exact_dot(x, y, DType::f64);
    if (std::bit_cast<std::uint64_t>(whole.round<double>()) != expected)
      return ::testing::AssertionFailure() << "it differs from MPFR";
    return ::testing::AssertionSuccess();
  }

  template <class T>
  void expect_every_span(int least, int greatest) {
    for (int span = 0; span <= std::min(greatest - least, 190); ++span) {
      const int first = least + static_cast<int>(engine_() % (greatest - least - span + 1));
      const int count = 1 + static_cast<int>(engine_() % 300);
      const Numbers x = random_numbers(count, first, first + span);
      EXPECT_TRUE(adds_exactly<T>(x)) << first << " " << span;
      EXPECT_TRUE(adds_exactly<T>(x, random_numbers(count, -1, 0))) << first << " " << span;
    }
  }

 private:
  std::mt19937_64 engine_{1};
};
REPRO_RUN_ON_EACH_CPU_TARGET(IntegerSums);

TEST_P(IntegerSums, KeepEveryBitOfTermsOfAnySpan) {
  expect_every_span<double>(-100, 100);
  expect_every_span<double>(-1074, 1023);
  expect_every_span<float>(-149, 127);
  expect_every_span<BFloat16>(-133, 126);
  expect_every_span<Float16>(-24, 14);
}

// The one small term comes late, and has the last bit that a number or a product can have.
TEST_P(IntegerSums, KeepTheLastBitOfTheLeastTerm) {
  for (int span = 0; span < 190; ++span) {
    Numbers x(130, 1);
    x[100] = std::ldexp(2 - 0x1p-52, -span);
    EXPECT_TRUE(adds_exactly(x)) << span;
    EXPECT_TRUE(adds_exactly(x, Numbers(x.size(), 2 - 0x1p-52))) << span;
    x[100] = std::ldexp(2 - 0x1p-23, -span);
    EXPECT_TRUE(adds_exactly<float>(x)) << span;
    EXPECT_TRUE(adds_exactly<float>(x, Numbers(x.size(), 2 - 0x1p-23))) << span;
  }
}

TEST_P(IntegerSums, HaveRoomForAWholeRunOfTheGreatestTerms) {
  // These fill the first digit, the second, and the highest place in a bin.
  for (const double value :
       {2 - 0x1p-52, 1 + 0x1p-41 - 0x1p-52, 1 + 0x1p-42 - 0x1p-52, 1 + 0x1p-43 - 0x1p-52,
        1 + 0x1p-44 - 0x1p-52, 0x1.fffffffffffffp1003, 0x1.fffffffffffffp1005, DBL_MAX}) {
    for (const double sign : {1, -1}) {
      const Numbers x(cpu::kMaxRunLength + 1, sign * value);
      EXPECT_TRUE(adds_exactly(x)) << x[0];
      EXPECT_TRUE(adds_exactly(x, Numbers(x.size(), 0x1.fffffffffffffp-2))) << x[0];
      EXPECT_TRUE(adds_exactly(x, Numbers(x.size(), DBL_MAX))) << x[0];
    }
  }
}

TEST_P(IntegerSums, KeepProductsThatUnderflowOrOverflow) {
  EXPECT_TRUE(adds_exactly(random_numbers(5000, -1074, 1023), random_numbers(5000, -1074, 1023)));
  for (int exponent = -1080; exponent < 1020; exponent += 13) {
    Numbers x = random_numbers(100, exponent, exponent + 3);
    Numbers y = random_numbers(100, exponent, exponent + 3);
    EXPECT_TRUE(adds_exactly(x, y)) << exponent;
    std::fill_n(x.begin(), 99, exponent % 2);
    std::fill_n(y.begin(), 99, 3);
    EXPECT_TRUE(adds_exactly(x, y)) << exponent;
  }
}

TEST_P(IntegerSums, ChangeTheirWayWithinARun) {
  for (const int place : {500, 1024, 2047, 2100}) {
    Numbers x = random_numbers(2110, -3, 3);
    for (const double outlier : {0x1p-70, 0x1p-400}) {
      x[place] = outlier;
      EXPECT_TRUE(adds_exactly(x)) << place;
      EXPECT_TRUE(adds_exactly(x, random_numbers(2110, -3, 3))) << place;
    }
  }
}

TEST_P(IntegerSums, FindASpecialTermAnywhere) {
  for (const Numbers& finite : {Numbers(150), random_numbers(150, 0, 9), random_numbers(150, -120, 120)}) {
    for (const double special : {INFINITY, -INFINITY, NAN}) {
      for (const int place : {0, 13, 90, 149}) {
        Numbers x = finite;
        x[place] = special;
        EXPECT_TRUE(adds_exactly(x)) << place;
        EXPECT_TRUE(adds_exactly(finite, x)) << place;
        EXPECT_TRUE(adds_exactly<float>(x, finite)) << place;
      }
    }
  }
}

TEST_P(IntegerSums, IgnoreTheCallersRoundingMode) {
  const Numbers x = random_numbers(1000, -55, 55);
  const auto saved = [&](int mode) {
    std::fesetround(mode);
    Accumulator sum;
    sum.add(context, vector_view(x.data(), std::ssize(x)));
    std::fesetround(FE_TONEAREST);
    return sum.save();
  };
  for (const int mode : {FE_UPWARD, FE_DOWNWARD}) EXPECT_EQ(saved(mode), saved(FE_TONEAREST));
}

// It is so long that it may go without an estimate. All terms cancel but the last few.
TEST_P(IntegerSums, GiveTheSumOfALongRow) {
  const Numbers part = random_numbers(1 << 12, -20, 20);
  const Numbers last = random_numbers(5, -90, -80);
  Numbers x = part;
  for (const double number : part) x.push_back(-number);
  Numbers y = random_numbers(1 << 12, -3, 3);
  for (Numbers* numbers : {&y, &x}) {
    const std::ptrdiff_t period = std::ssize(*numbers);
    numbers->resize((1 << 22) + last.size());
    for (std::ptrdiff_t i = period; i < 1 << 22; i += period)
      std::copy_n(numbers->begin(), period, numbers->begin() + i);
    std::ranges::copy(last, numbers->begin() + (1 << 22));
  }
  double total = 0;
  sum(context, vector_view(x.data(), std::ssize(x)), &total, {Mode::exact});
  EXPECT_EQ(std::bit_cast<std::uint64_t>(total), reference::exact_sum(last, DType::f64));
  dot(context, vector_view(x.data(), std::ssize(x)), vector_view(y.data(), std::ssize(y)), &total,
      {Mode::exact});
  EXPECT_EQ(std::bit_cast<std::uint64_t>(total), reference::exact_dot(last, last, DType::f64));
}

}  // namespace
}  // namespace repro::tests
