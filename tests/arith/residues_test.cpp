// The residue arithmetic of an exact GEMM, on the CPU, against MPFR.
#include "kernels/arith/residues.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "reference/exact_mpfr.hpp"

namespace repro::tests {
namespace {

using Doubles = std::vector<double>;

// What the three ways of reconstructing give.
struct AllBounds : arith::Enclosure {
  arith::Interval by_fraction;
  arith::Enclosure by_fine_fraction;
};

// What the GPU's kernels do for one output, with k cut into chunks.
template <int kWords>
AllBounds enclose_by_words(const Doubles& a, const Doubles& b, const arith::ResidueBasis& basis,
                           std::size_t chunk) {
  const auto convert = [&](const Doubles& row, std::vector<arith::RowInteger<kWords>>& integers) {
    double square = 0;
    for (const double value : row) square = arith::fma_up(value, value, square);
    const double norm = arith::root_up(square);
    const double scale = arith::scale_for(norm, basis.norm_limit);
    double dropped_square = 0;
    for (const double value : row) {
      // A GPU converts these to some integer and drops NaN. C++ leaves that conversion undefined.
      const bool is_finite = std::isfinite(value * scale);
      integers.emplace_back(is_finite ? value : 0, is_finite ? scale : 1, dropped_square);
      if (!is_finite) dropped_square = NAN;
    }
    return arith::RowScale{1 / scale, norm * scale, arith::root_up(dropped_square)};
  };
  std::vector<arith::RowInteger<kWords>> x;
  std::vector<arith::RowInteger<kWords>> y;
  const arith::RowScale of_a = convert(a, x);
  const arith::RowScale of_b = convert(b, y);
  arith::ResidueSum sum;
  arith::ResidueFraction fraction;
  arith::FineResidueFraction fine;
  int sums = 0;
  for (int index = 0; index < basis.count; ++index) {
    const arith::Modulus& modulus = basis.moduli[index];
    const auto residue = [&](const auto& integer) {
      return static_cast<std::int8_t>(integer.shifted_residue(modulus) ^ 0x80);
    };
    for (std::size_t first = 0; first < x.size(); first += chunk) {
      std::int32_t products = 0;
      for (std::size_t k = first; k < std::min(first + chunk, x.size()); ++k)
        products += residue(x[k]) * residue(y[k]);
      const std::uint32_t remainder = arith::Modulus(arith::kModuli.at(index), 1, 0).remainder(products);
      sum.add(remainder, basis.weights[index]);
      fraction.add(remainder, basis.weights[index]);
      fine.add(remainder, basis.weights[index]);
      ++sums;
    }
  }
  return {sum.enclose(basis, of_a, of_b),
          fraction.enclose(basis, arith::ResidueFraction::error_of(basis, sums), of_a, of_b),
          fine.enclose(basis, arith::FineResidueFraction::error_of(basis, sums), of_a, of_b)};
}

AllBounds enclose_by_residues(const Doubles& a, const Doubles& b, int moduli, std::size_t chunk = 1000) {
  const int words = arith::integer_words(moduli);
  return (words == 1   ? enclose_by_words<1>
          : words == 2 ? enclose_by_words<2>
                       : enclose_by_words<3>)(a, b, arith::ResidueBasis(moduli), chunk);
}

// The exact dot product less these, rounded once. Its sign is right.
double dot_less(Doubles a, Doubles b, const Doubles& subtracted) {
  for (const double value : subtracted) {
    a.push_back(value);
    b.push_back(-1);
  }
  return std::bit_cast<double>(reference::exact_dot(a, b, DType::f64));
}

void expect_enclosed(const Doubles& a, const Doubles& b, const AllBounds& bounds) {
  EXPECT_GE(dot_less(a, b, {bounds.by_fraction.low}), 0);
  EXPECT_LE(dot_less(a, b, {bounds.by_fraction.high}), 0);
  for (const arith::Enclosure& words : {arith::Enclosure(bounds), bounds.by_fine_fraction}) {
    EXPECT_GE(dot_less(a, b, {words.head, words.low}), 0);
    EXPECT_LE(dot_less(a, b, {words.head, words.high}), 0);
  }
}

TEST(Residues, HaveCoprimeModuli) {
  for (int i = 0; i < arith::kMaxModuli; ++i) {
    for (int j = 0; j < i; ++j) EXPECT_EQ(std::gcd(arith::kModuli.at(i), arith::kModuli.at(j)), 1);
  }
}

TEST(Residues, AreTheRemaindersOfIntegerDivision) {
  std::mt19937_64 engine(1);
  for (const int value : arith::kModuli) {
    for (int trial = 0; trial < 2000; ++trial) {
      // Bytes of 255 give the largest sums, where the reciprocal is furthest off.
      const detail::Uint128 stored =
          trial < 1000 ? (detail::Uint128{1} << 96) - 1 - trial : detail::Uint128{engine()} << 32 ^ engine();
      const std::uint32_t words[]{static_cast<std::uint32_t>(stored),
                                  static_cast<std::uint32_t>(stored >> 32),
                                  static_cast<std::uint32_t>(stored >> 64)};
      const auto expected =
          static_cast<int>((static_cast<detail::Int128>(stored) - (detail::Int128{1} << 95) + 128) % value);
      ASSERT_EQ(arith::Modulus(value, 3, 128).remainder(words), (expected + value) % value) << value;
    }
  }
}

TEST(Residues, EncloseRandomDotsAsTightlyAsTheModuliAllow) {
  std::mt19937_64 engine(1);
  for (int trial = 0; trial < 400; ++trial) {
    const int moduli = 1 + trial % arith::kMaxModuli;
    const auto draw = [&](std::size_t length) {
      const int centre = static_cast<int>(engine() % 400) - 260;
      Doubles row(length);
      for (double& value : row) {
        value = std::ldexp(static_cast<double>(static_cast<std::int64_t>(engine())),
                           centre - static_cast<int>(engine() % 60));
      }
      return row;
    };
    const Doubles a = draw(1 + engine() % 200);
    const Doubles b = draw(a.size());
    const AllBounds bounds = enclose_by_residues(a, b, moduli, 1 + engine() % 100);
    expect_enclosed(a, b, bounds);
    const double norms = std::sqrt(dot_less(a, a, {})) * std::sqrt(dot_less(b, b, {}));
    const double cut = std::sqrt(static_cast<double>(a.size())) / arith::ResidueBasis(moduli).norm_limit;
    EXPECT_LE(bounds.high - bounds.low, 8.1 * cut * norms) << trial;
    EXPECT_LE(bounds.by_fraction.high - bounds.by_fraction.low, (8.1 * cut + 0x1p-40) * norms) << trial;
    EXPECT_LE(bounds.by_fine_fraction.high - bounds.by_fine_fraction.low, (8.1 * cut + 0x1p-70) * norms)
        << trial;
  }
}

// Integers drop nothing, so only the fractions' own errors widen the bounds.
TEST(Residues, EncloseDotsOfIntegers) {
  std::mt19937_64 engine(2);
  for (int trial = 0; trial < 400; ++trial) {
    const auto draw = [&] {
      Doubles row(8);
      for (double& value : row) value = static_cast<double>(static_cast<std::int64_t>(engine()) >> 11);
      return row;
    };
    const Doubles a = draw();
    const Doubles b = draw();
    const AllBounds bounds = enclose_by_residues(a, b, 16 + trial % 5, 1 + trial % 8);
    expect_enclosed(a, b, bounds);
    std::uint64_t bits = 0;
    EXPECT_TRUE(bounds.by_fine_fraction.round(DType::f64, bits)) << trial;
  }
}

TEST(Residues, ReachTheLimitOfTheModuliOnBothSides) {
  for (int moduli = 2; moduli <= arith::kMaxModuli; ++moduli) {
    const double limit = arith::ResidueBasis(moduli).norm_limit;
    const Doubles a(4, std::floor(0.49999 * limit));
    for (const double sign : {1, -1}) {
      const Doubles b(4, sign * a[0]);
      const AllBounds bounds = enclose_by_residues(a, b, moduli, 1);
      expect_enclosed(a, b, bounds);
      EXPECT_LE(bounds.high - bounds.low, 0x1p-100 * limit * limit) << moduli;
    }
  }
}

// What one row drops points along the other row, so Cauchy and Schwarz's bound is all but reached.
TEST(Residues, NeedTheWholeOfEachTermOfTheirBound) {
  for (const int moduli : {5, 8, 12, 20}) {
    Doubles cut(100, 0.999);
    cut[0] = std::floor(0.9 * arith::ResidueBasis(moduli).norm_limit);
    Doubles whole(100, 1);
    whole[0] = 0;
    for (const auto& [a, b] : {std::pair{cut, whole}, std::pair{whole, cut}}) {
      const AllBounds bounds = enclose_by_residues(a, b, moduli);
      expect_enclosed(a, b, bounds);
      EXPECT_GT(dot_less(a, b, {bounds.head}), 0.99 * bounds.high) << moduli;
    }
  }
}

TEST(Residues, TakeTheLargestSumsOfTheMostChunks) {
  const arith::ResidueBasis basis(arith::kMaxModuli);
  for (const std::int32_t each : {INT32_MAX, INT32_MIN, -1}) {
    arith::ResidueSum sum;
    constexpr int kChunks = arith::kMaxResidueSums / arith::kMaxModuli;
    for (int i = 0; i < kChunks * basis.count; ++i) {
      const int index = i % basis.count;
      sum.add(arith::Modulus(arith::kModuli.at(index), 1, 0).remainder(each), basis.weights[index]);
    }
    EXPECT_EQ(sum.enclose(basis, {1, 0, 0}, {1, 0, 0}).head, static_cast<double>(each) * kChunks);
  }
}

TEST(Residues, DecideNothingBeyondTheRangeOfF64) {
  for (const double value : {1e200, 1e-200, static_cast<double>(INFINITY), static_cast<double>(NAN)}) {
    std::uint64_t bits = 0;
    const AllBounds bounds = enclose_by_residues({value, 0}, {value, 0}, 12);
    EXPECT_FALSE(bounds.round(DType::f64, bits)) << value;
    EXPECT_FALSE(bounds.by_fine_fraction.round(DType::f64, bits)) << value;
    EXPECT_FALSE(bounds.by_fraction.round(DType::f32, bits)) << value;
  }
}

}  // namespace
}  // namespace repro::tests
