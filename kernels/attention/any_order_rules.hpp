// The arithmetic of any-order attention, apart from its sums of integers (docs/arithmetic.md).
#pragma once

#include "kernels/attention/rules.hpp"

namespace repro::arith {

// With more, a score would not split into two f32, and a numerator might not fit 64 bits.
inline constexpr int kMaxAnyOrderWidth = 1024;
inline constexpr int kMaxAnyOrderKeys = 1 << 23;

// A query, key or value is held as 16-bit integers times 2^(exponent - 14).
struct SharedExponent {
  static constexpr int kLeast = -112;

  // From the f32 bits of its greatest magnitude.
  REPRO_HOST_DEVICE static SharedExponent of(std::uint32_t greatest) {
    return {greater(static_cast<int>(greatest >> kF32FractionBits) - kF32Bias, kLeast)};
  }

  [[nodiscard]] REPRO_HOST_DEVICE bool is_finite() const { return exponent <= kF32Bias; }
  [[nodiscard]] REPRO_HOST_DEVICE float to_integers() const { return power(14 - exponent); }
  // NaN unless every element is finite.
  [[nodiscard]] REPRO_HOST_DEVICE float unit() const { return is_finite() ? power(exponent - 14) : NAN; }

  int exponent;

 private:
  REPRO_HOST_DEVICE static float power(int of_two) {
    return __builtin_bit_cast(float, (of_two + kF32Bias) << kF32FractionBits);
  }
};

// Weights are cut at a multiple of 8 bits below their greatest, so that a later, greater one drops whole
// bytes.
inline constexpr int kNoCut = -(1 << 24);

REPRO_HOST_DEVICE int cut_for(int exponent) { return exponent & ~7; }

// A weight is significand * 2^(exponent - 10), with a significand from 1024 to 2047. The result counts units
// of 2^(cut - 24).
REPRO_HOST_DEVICE std::uint32_t weight_in_units(std::uint32_t significand, int exponent, int cut) {
  const int shift = cut + 7 - exponent;
#ifdef __CUDA_ARCH__
  return __funnelshift_rc(significand << 21, 0, shift);
#else
  return shift < 32 ? significand << 21 >> shift : 0;
#endif
}

// What a row's integer sums come to.
struct AnyOrderTotal {
  // An output is f32(fma(numerator, this, +0)).
  [[nodiscard]] REPRO_HOST_DEVICE double output_factor(const ScoreFactors& factors) const {
    if (is_nan) return NAN;
    if (denominator == 0 || numerator_cut == kNoCut) return 0;
    const double power =
        AttentionRules<double>::power_of_two(numerator_cut - denominator_cut - 262) * 0x1p256;
    return factors.value_scale * power / static_cast<double>(denominator);
  }

  [[nodiscard]] REPRO_HOST_DEVICE float logsumexp() const {
    const AttentionRules<float>::Total total{static_cast<float>(denominator_cut),
                                             is_nan ? NAN : static_cast<float>(denominator) * 0x1p-24F};
    return total.logsumexp();
  }

  std::int64_t denominator = 0;
  int denominator_cut = kNoCut;
  int numerator_cut = kNoCut;
  bool is_nan = false;
};

}  // namespace repro::arith
