// Each formula in f32 or f64, for one number or a vector of them. Arithmetic is rounded as IEEE 754 says. The
// functions are only estimates, which may differ between devices: boundaries.hpp bounds their error.
#pragma once

#include <cmath>

#include "kernels/arith/formats.hpp"
#include "kernels/elementwise/math/constants.hpp"
#include "kernels/elementwise/math/formula.hpp"

namespace repro::elementwise {

// Lanes gives what arith::Elementary asks for, the unsigned type Bits, and `sqrt`. It also gives three
// operations that may be two or three roundings off: `multiply_add`, `rough_divide` and `rough_rsqrt`.
//
// The arguments of a function are values of f32. Estimates in f32 serve 16-bit results, and those in f64 any.
template <class Lanes>
class Estimates {
  using Real = typename Lanes::Number;
  using Value = typename Lanes::Value;
  using Bits = typename Lanes::Bits;
  using Word = detail::Unsigned<8 * sizeof(Real)>;
  using Known = FunctionConstants<Real>;

  static constexpr bool kWide = sizeof(Real) == 8;
  static constexpr int kFraction = kWide ? 52 : 23;
  static constexpr int kBias = kWide ? 1023 : 127;
  static constexpr Word kSign = Word{1} << (8 * sizeof(Real) - 1);
  // A sum with it is a whole number, which its low bits hold.
  static constexpr Real kRounder = kWide ? 0x1.8p52 : 0x1.8p23;
  static constexpr Real kInfinity = INFINITY;
  static constexpr Real kLn2 = Known::kLn2[0];
  static constexpr Real kLog2E = Known::kLog2E[0];

 public:
  // From here on, `sin` and `cos` give no estimate.
  static constexpr Real kLargeAngle = kWide ? 0x1p26 : 0x1p17;

  // Where it has no estimate it gives `in_doubt`, which is to be a rounding boundary.
  template <Formula kFormula>
  REPRO_HOST_DEVICE static Value of(Value x, [[maybe_unused]] Value y, [[maybe_unused]] Real in_doubt) {
    using enum Formula;
    if constexpr (kFormula == copy) return x;
    if constexpr (kFormula == square) return x * x;
    if constexpr (kFormula == negate) return -x;
    if constexpr (kFormula == abs) return magnitude(x);
    if constexpr (kFormula == reciprocal) return Lanes::divide(splat(1), x);
    if constexpr (kFormula == sqrt) return Lanes::sqrt(x);
    if constexpr (kFormula == rsqrt) return Lanes::rough_rsqrt(x);
    if constexpr (kFormula == exp) return exp_of(x);
    if constexpr (kFormula == exp2) return exp2_of(x);
    if constexpr (kFormula == expm1) return with_sign_of(x, expm1_of(clamped(x, -40, 89)));
    if constexpr (kFormula == log) return log_of<false>(x);
    if constexpr (kFormula == log2) return log_of<true>(x);
    if constexpr (kFormula == log1p) return log1p_of(x);
    if constexpr (kFormula == tanh) return tanh_of(x);
    if constexpr (kFormula == sin) return wave<false>(x, in_doubt);
    if constexpr (kFormula == cos) return wave<true>(x, in_doubt);
    if constexpr (kFormula == erf) return erf_of(x);
    if constexpr (kFormula == cube) return x * x * x;
    if constexpr (kFormula == add) return x + y;
    if constexpr (kFormula == subtract) return x - y;
    if constexpr (kFormula == multiply) return x * y;
    if constexpr (kFormula == divide) return Lanes::divide(x, y);
    if constexpr (kFormula == maximum) return greater(x, y);
    if constexpr (kFormula == minimum) return -greater(-x, -y);
    if constexpr (kFormula == pow) return pow_of(x, y);
  }

  // For |r| up to pi / 2.
  REPRO_HOST_DEVICE static Value sin_of_reduced(Value r) { return r * polynomial<Known::kSin>(r * r); }

 private:
  struct Parts {
    Value exponent;
    Value significand;  // from sqrt(1 / 2) to sqrt(2)
  };

  REPRO_HOST_DEVICE static Value splat(Real value) { return Lanes::splat(value); }
  REPRO_HOST_DEVICE static Bits bits(Value value) { return __builtin_bit_cast(Bits, value); }
  REPRO_HOST_DEVICE static Value from_bits(Bits pattern) { return __builtin_bit_cast(Value, pattern); }
  REPRO_HOST_DEVICE static Value magnitude(Value x) { return from_bits(bits(x) & ~kSign); }
  REPRO_HOST_DEVICE static Value with_sign_of(Value x, Value value) {
    return from_bits((bits(value) & ~kSign) | (bits(x) & kSign));
  }
  // These two keep a NaN.
  REPRO_HOST_DEVICE static Value at_most(Value x, Real most) { return splat(most) < x ? splat(most) : x; }
  REPRO_HOST_DEVICE static Value clamped(Value x, Real least, Real most) {
    return at_most(splat(least) > x ? splat(least) : x, most);
  }
  REPRO_HOST_DEVICE static Value greater(Value x, Value y) {
    return x == y ? from_bits(bits(x) & bits(y)) : Lanes::greater(x, y);
  }

  template <const auto& kCoefficients, std::size_t kFirst = 0>
  REPRO_HOST_DEVICE static Value polynomial(Value x) {
    constexpr Real kCoefficient = kCoefficients[kFirst];
    if constexpr (kFirst + 1 == sizeof kCoefficients / sizeof(Real)) {
      return splat(kCoefficient);
    } else {
      return Lanes::multiply_add(polynomial<kCoefficients, kFirst + 1>(x), x, splat(kCoefficient));
    }
  }

  // x - k * c, where c is the sum of the first kCount parts.
  template <const auto& kParts, int kCount>
  REPRO_HOST_DEVICE static Value less_multiple(Value x, Value k) {
    constexpr Real kPart = kParts[kCount - 1];
    if constexpr (kCount > 1) x = less_multiple<kParts, kCount - 1>(x, k);
    return Lanes::fma(k, splat(-kPart), x);
  }

  // exp(r) * 2^k, where `biased` is k + kRounder. In f32, 2^k itself may be out of range.
  REPRO_HOST_DEVICE static Value scaled_exp(Value r, Value biased) {
    const Value value = Lanes::multiply_add(polynomial<Known::kExpm1>(r), r, splat(1));
    if constexpr (kWide) return value * from_bits((bits(biased) + kBias) << kFraction);
    const Bits fields = bits(biased) + 2 * kBias;
    return value * from_bits(fields >> 1 << kFraction) * from_bits((fields - (fields >> 1)) << kFraction);
  }

  REPRO_HOST_DEVICE static Value exp_of(Value x) {
    x = clamped(x, -110, 90);
    const Value biased = Lanes::multiply_add(x, splat(kLog2E), splat(kRounder));
    return scaled_exp(less_multiple<Known::kLn2, 2>(x, biased - kRounder), biased);
  }

  REPRO_HOST_DEVICE static Value exp2_of(Value x) {
    x = clamped(x, -160, 130);
    const Value biased = x + kRounder;
    return scaled_exp((x - (biased - kRounder)) * kLn2, biased);
  }

  // For x from -40 to 89. Half the result is found first, since f32 lacks 2^128.
  REPRO_HOST_DEVICE static Value expm1_of(Value x) {
    const Value biased = Lanes::multiply_add(x, splat(kLog2E), splat(kRounder));
    const Value r = less_multiple<Known::kLn2, 2>(x, biased - kRounder);
    const Value half_power = from_bits((bits(biased) + (kBias - 1)) << kFraction);
    return Lanes::multiply_add(half_power, r * polynomial<Known::kExpm1>(r), half_power - Real{0.5}) * 2;
  }

  REPRO_HOST_DEVICE static Value tanh_of(Value x) {
    const Value rise = expm1_of(at_most(magnitude(x), 20) * 2);
    return with_sign_of(x, Lanes::rough_divide(rise, rise + 2));
  }

  // Of a positive normal number.
  REPRO_HOST_DEVICE static Parts parts_of(Value x) {
    constexpr Word kLeast = __builtin_bit_cast(Word, Real{181} / 256);
    constexpr Real kWhole = Word{1} << kFraction;
    const Bits shifted = bits(x) + (__builtin_bit_cast(Word, Real{1}) - kLeast);
    return {from_bits(shifted >> kFraction | __builtin_bit_cast(Word, kWhole)) - (kWhole + kBias),
            from_bits((shifted & ((Word{1} << kFraction) - 1)) + kLeast)};
  }

  // log(1 + f), for f from a significand.
  REPRO_HOST_DEVICE static Value log1p_of_reduced(Value f) {
    const Value z = Lanes::rough_divide(f, f + 2);
    return z * polynomial<Known::kLog>(z * z);
  }

  REPRO_HOST_DEVICE static Value with_special_logs(Value x, Value usual) {
    const Value beyond = x == 0 ? splat(-kInfinity) : splat(NAN);
    const Value positive = x < kInfinity ? usual : x;
    return x > 0 ? positive : beyond;
  }

  template <bool kBase2>
  REPRO_HOST_DEVICE static Value log_of(Value x) {
    constexpr Real kLeastNormal = 0x1p-126;
    Parts parts = parts_of(kWide ? x : x < kLeastNormal ? x * Real{0x1p24} : x);
    if constexpr (!kWide) parts.exponent = x < kLeastNormal ? parts.exponent - 24 : parts.exponent;
    const Value rest = log1p_of_reduced(parts.significand - 1);
    return with_special_logs(x, kBase2 ? Lanes::multiply_add(rest, splat(kLog2E), parts.exponent)
                                       : Lanes::multiply_add(parts.exponent, splat(kLn2), rest));
  }

  // The rounding of 1 + x matters only where that is near 1.
  REPRO_HOST_DEVICE static Value log1p_of(Value x) {
    const Value sum = x + 1;
    const Parts parts = parts_of(sum);
    const Value rest = log1p_of_reduced(parts.exponent == 0 ? x : parts.significand - 1);
    return with_sign_of(x, with_special_logs(sum, Lanes::multiply_add(parts.exponent, splat(kLn2), rest)));
  }

  // sin(x) = (-1)^k sin(x - k pi), and cos(x) = (-1)^k sin(x - (k - 1 / 2) pi).
  template <bool kCosine>
  REPRO_HOST_DEVICE static Value wave(Value x, Real in_doubt) {
    constexpr Real kInversePi = 1 / FunctionConstants<double>::kPi[0];
    const Value biased = kCosine ? Lanes::multiply_add(x, splat(kInversePi), splat(0.5)) + kRounder
                                 : Lanes::multiply_add(x, splat(kInversePi), splat(kRounder));
    const Value k = kCosine ? (biased - kRounder) - Real{0.5} : biased - kRounder;
    const Value reduced = less_multiple<Known::kPi, kWide ? 2 : 3>(x, k);
    // A sum of zeros would lose the sign of -0.
    const Value r = kCosine ? reduced : k == 0 ? x : reduced;
    const Value value = from_bits(bits(sin_of_reduced(r)) ^ bits(biased) << (8 * sizeof(Real) - 1));
    // An infinity gives NaN.
    return magnitude(x) < kLargeAngle ? value : Lanes::multiply_add(x, splat(0), splat(in_doubt));
  }

  // From 4 on, erf rounds to 1.
  REPRO_HOST_DEVICE static Value erf_of(Value x) {
    x = clamped(x, -4, 4);
    return x * polynomial<Known::kErf>(Lanes::multiply_add(x * x, splat(0.125), splat(-1)));
  }

  REPRO_HOST_DEVICE static Value pow_of(Value x, Value y) {
    static_assert(kWide);
    constexpr Real kEven = 0x1p30;  // as every larger f32 is
    const Value size = at_most(magnitude(y), kEven);
    const Value log = log_of<true>(magnitude(x));
    // Zero times anything is zero here, but -1 to the power of NaN is caught below.
    const Value product = y == 0 ? y : y * log;
    const Value value = exp2_of(log == 0 ? log : product);
    const Value biased = size + kRounder;
    const Value of_whole = from_bits(bits(value) | (bits(x) & bits(biased) << 63));
    const Value of_negative = x == -kInfinity ? value : splat(NAN);
    const Value of_fraction = x < 0 ? of_negative : value;
    return biased - kRounder == size ? of_whole : of_fraction;
  }
};

}  // namespace repro::elementwise
