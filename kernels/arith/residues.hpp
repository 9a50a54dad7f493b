// An exact dot product of long integers, from their residues modulo small numbers, and how far it lies from
// that of the rows that the integers were cut from. docs/internals/exact-gemm.md has the proof.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/arith/enclosure.hpp"
#include "kernels/arith/moduli.hpp"

namespace repro::arith {

// Of products of residues that one sum may take. Then its quotient by the moduli's product is off by under
// 0.005.
inline constexpr int kMaxResidueSums = 1 << 15;

// The 32-bit words of an element's integer, and those of a dot product.
REPRO_HOST_DEVICE constexpr int integer_words(int moduli) { return moduli <= 8 ? 1 : moduli <= 16 ? 2 : 3; }
inline constexpr int kProductWords = 5;

// With P the product of the moduli in use: the number below P that is 1 modulo one of them, and 0 modulo the
// others.
struct ResidueWeight {
  std::uint32_t words[kProductWords];
  std::uint32_t finer;     // the next 32 bits of the fraction
  std::uint64_t fraction;  // 2^64 times it over P, rounded down
};

// Weights past the count are zero.
struct ResidueBasis {
  explicit ResidueBasis(int count_of_moduli);

  int count;
  double norm_limit;           // of a row of integers: its square is below 0.49 P
  double rounded_product = 1;  // P, to one part in 2^48
  double product_rest = 0;     // with this added, to one part in 2^96
  std::uint32_t product[kProductWords] = {1};
  Modulus moduli[kMaxModuli] = {};  // for elements' integers plus 128
  ResidueWeight weights[kMaxModuli] = {};
};

// A row is `unit` times the sum of its integers and of what they dropped. Norms are upper bounds, in units.
struct RowScale {
  double unit;
  double norm;
  double dropped_norm;
};

REPRO_HOST_DEVICE double root_up(double square) { return fma_up(sqrt(square), 1 + DBL_EPSILON, 0); }

// The greatest power of two that keeps the row's norm within the limit. If the norm is not finite, neither is
// its product with this.
REPRO_HOST_DEVICE double scale_for(double norm, double norm_limit) {
  double scale = norm == 0 ? 1 : norm_limit / norm;
  std::uint64_t bits = 0;
  memcpy(&bits, &scale, sizeof bits);
  bits &= std::uint64_t{0x7FF} << 52;
  memcpy(&scale, &bits, sizeof bits);
  return scale;
}

// An element's integer, plus 2^(32 kWords - 1).
template <int kWords>
class RowInteger {
 public:
  RowInteger() = default;

  // Adds the square of what is dropped to `dropped_square`, rounding up.
  REPRO_HOST_DEVICE RowInteger(double value, double scale, double& dropped_square) {
    const double scaled = value * scale;
    const double whole = trunc(scaled);
    const double dropped = whole == 0 && value != 0 ? fmax(fabs(scaled), DBL_MIN) : scaled - whole;
    dropped_square = fma_up(dropped, dropped, dropped_square);
    if constexpr (kWords == 1) {
      words_[0] = static_cast<std::int32_t>(whole);
    } else {
      const double upper = kWords == 2 ? whole : floor(whole * 0x1p-32);
      words_[0] = kWords == 2 ? 0 : static_cast<std::uint32_t>(fma(upper, -0x1p32, whole));
      const auto bits = static_cast<std::uint64_t>(static_cast<std::int64_t>(upper));
      words_[kWords - 2] = static_cast<std::uint32_t>(bits);
      words_[kWords - 1] = static_cast<std::uint32_t>(bits >> 32);
    }
    words_[kWords - 1] ^= 1U << 31;
  }

  // A residue from -128 to 127, plus 128.
  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t shifted_residue(const Modulus& modulus) const {
    return modulus.remainder(words_);
  }

 private:
  std::uint32_t words_[kWords] = {};
};

// How far the dot product of two rows may lie from that of their integers, in units, with `more` added.
REPRO_HOST_DEVICE double dropped_reach(const RowScale& a, const RowScale& b, double more) {
  return fma_up(a.dropped_norm, b.norm, fma_up(a.norm, b.dropped_norm, more));
}

// NaN if the product underflows.
REPRO_HOST_DEVICE double product_unit(const RowScale& a, const RowScale& b) {
  const double unit = a.unit * b.unit;
  return unit >= DBL_MIN ? unit : NAN;
}

// Two rows' dot product to about 48 bits of P, which is enough for most results that are narrower than f64.
class ResidueFraction {
 public:
  // The residue is that of a sum of products, over all of k or over a range.
  REPRO_HOST_DEVICE void add(std::uint32_t residue, const ResidueWeight& weight) {
    fraction_ += residue * weight.fraction;
  }

  // The error after this many residues. Each loses less than 2^8 steps of 2^-64, and the rounding of P and of
  // a fraction below one half less than 2^-48 of P.
  static double error_of(const ResidueBasis& basis, int residues) {
    return basis.rounded_product * (residues * 0x1p-56 + 0x1p-48);
  }

  [[nodiscard]] REPRO_HOST_DEVICE Interval enclose(const ResidueBasis& basis, double error, const RowScale& a,
                                                   const RowScale& b) const {
    const auto steps = static_cast<double>(static_cast<std::int64_t>(fraction_));
    const double step = basis.rounded_product * 0x1p-64;
    const double reach = dropped_reach(a, b, error);
    const double unit = product_unit(a, b);
    return {fma_down(fma_down(steps, step, -reach), unit, 0), fma_up(fma_up(steps, step, reach), unit, 0)};
  }

 private:
  std::uint64_t fraction_ = 0;  // of P. Whole multiples fall off its top.
};

// The same to over 80 bits of P, which is enough for most results in f64.
class FineResidueFraction {
 public:
  REPRO_HOST_DEVICE void add(std::uint32_t residue, const ResidueWeight& weight) {
    fraction_ += residue * weight.fraction;
    finer_ += std::uint64_t{residue} * weight.finer;
  }

  // Each residue loses less than 2^8 steps of 2^-96. P's two words, and the sum of the three small products
  // below, which are under 2^-48 P, lose less than 2^-94 of P.
  static double error_of(const ResidueBasis& basis, int residues) {
    return basis.rounded_product * (residues * 0x1p-88 + 0x1p-93);
  }

  [[nodiscard]] REPRO_HOST_DEVICE Enclosure enclose(const ResidueBasis& basis, double error,
                                                    const RowScale& a, const RowScale& b) const {
    // Both parts are exact: 53 bits, and the 43 below them.
    const std::uint64_t steps = fraction_ + (finer_ >> 32);
    const auto upper = static_cast<double>(static_cast<std::int64_t>(steps) >> 11);
    const auto lower = static_cast<double>(steps % 2048 << 32 | (finer_ & 0xFFFFFFFF));
    const double step = basis.rounded_product * 0x1p-53;
    const double head = upper * step;
    const double tail =
        fma(lower, step * 0x1p-43, fma(upper, basis.product_rest * 0x1p-53, fma(upper, step, -head)));
    const double reach = dropped_reach(a, b, error);
    return Enclosure{head, add_down(tail, -reach), add_up(tail, reach)}.times(product_unit(a, b));
  }

 private:
  std::uint64_t fraction_ = 0;
  std::uint64_t finer_ = 0;
};

// The same, with no error but for what the rows dropped.
class ResidueSum {
 public:
  REPRO_HOST_DEVICE void add(std::uint32_t residue, const ResidueWeight& weight) {
    for (int i = 0; i < kProductWords; ++i) columns_[i] += std::uint64_t{residue} * weight.words[i];
    multiples_ += residue * (weight.fraction >> 32);
  }

  [[nodiscard]] REPRO_HOST_DEVICE Enclosure enclose(const ResidueBasis& basis, const RowScale& a,
                                                    const RowScale& b) const {
    const double reach = dropped_reach(a, b, 0);
    return (integer(basis) + Enclosure{0, -reach, reach}).times(product_unit(a, b));
  }

 private:
  // The one number within 0.49 P of zero that has these residues.
  [[nodiscard]] REPRO_HOST_DEVICE Enclosure integer(const ResidueBasis& basis) const {
    const auto multiples = static_cast<std::uint32_t>((multiples_ + (1U << 31)) >> 32);
    std::uint32_t words[kProductWords];
    std::int64_t carry = 0;
    for (int i = 0; i < kProductWords; ++i) {
      carry += static_cast<std::int64_t>(columns_[i] - std::uint64_t{multiples} * basis.product[i]);
      words[i] = static_cast<std::uint32_t>(carry);
      carry >>= 32;
    }
    double place = 1;
    for (int i = 1; i < kProductWords; ++i) place *= 0x1p32;
    Enclosure whole{static_cast<std::int32_t>(words[kProductWords - 1]) * place, 0, 0};
    for (int i = kProductWords - 2; i >= 0; --i) {
      place *= 0x1p-32;
      whole.add(words[i] * place);
    }
    return whole;
  }

  std::uint64_t columns_[kProductWords] = {};
  std::uint64_t multiples_ = 0;  // of P, times 2^32
};

inline ResidueBasis::ResidueBasis(int count_of_moduli) : count(count_of_moduli) {
  const auto multiply = [](std::uint32_t(&words)[kProductWords], std::uint64_t factor) {
    std::uint64_t carry = 0;
    for (std::uint32_t& word : words) {
      carry += word * factor;
      word = static_cast<std::uint32_t>(carry);
      carry >>= 32;
    }
  };
  const int words = integer_words(count);
  for (int index = 0; index < count; ++index) {
    const std::uint32_t value = kModuli.at(index);
    multiply(product, value);
    product_rest = product_rest * value + fma(rounded_product, value, -(rounded_product * value));
    rounded_product *= value;

    moduli[index] = {value, words, 128};
    ResidueWeight& weight = weights[index];
    weight.words[0] = 1;
    std::uint32_t others = 1;
    for (int other = 0; other < count; ++other) {
      if (other == index) continue;
      multiply(weight.words, kModuli.at(other));
      others = others * kModuli.at(other) % value;
    }
    std::uint64_t inverse = 1;
    while (inverse * others % value != 1) ++inverse;
    multiply(weight.words, inverse);
    const detail::Uint128 fraction = (detail::Uint128{inverse} << 96) / value;
    weight.fraction = static_cast<std::uint64_t>(fraction >> 32);
    weight.finer = static_cast<std::uint32_t>(fraction);
  }
  norm_limit = fmin(0.699 * sqrt(rounded_product), ldexp(0.999, 32 * words - 1));
}

}  // namespace repro::arith
