// Floating-point numbers as integers: taken apart, multiplied exactly, and rounded. Integer operations ignore
// the caller's compiler flags and rounding mode.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "repro/dtype.hpp"

namespace repro::detail {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

template <int kBits>
using Unsigned =
    std::conditional_t<kBits <= 32, std::uint32_t, std::conditional_t<kBits <= 64, std::uint64_t, Uint128>>;

template <DType kType>
using BitsOf = std::conditional_t<size_of(kType) == 2, std::uint16_t, Unsigned<8 * size_of(kType)>>;

REPRO_HOST_DEVICE constexpr int fraction_bits(DType dtype) { return traits(dtype).fraction_bits; }
REPRO_HOST_DEVICE constexpr int min_exponent(DType dtype) { return traits(dtype).min_exponent; }

// Every finite number is a multiple of 2^unit_exponent, and below 2^overflow_exponent.
REPRO_HOST_DEVICE constexpr int unit_exponent(DType dtype) {
  return min_exponent(dtype) - fraction_bits(dtype);
}
REPRO_HOST_DEVICE constexpr int overflow_exponent(DType dtype) { return 2 - min_exponent(dtype); }

// A bit for each infinity. Both together mean NaN, so the specials of a sum are the OR of its terms'.
using Specials = std::uint32_t;
inline constexpr Specials kPlusInfinity = 1;
inline constexpr Specials kMinusInfinity = 2;
inline constexpr Specials kNan = kPlusInfinity | kMinusInfinity;

// significand * 2^exponent, unless it is special.
template <int kBits>
struct Term {
  Unsigned<kBits> significand;
  int exponent;
  bool negative;
  Specials specials;

  [[nodiscard]] REPRO_HOST_DEVICE bool is_zero() const { return specials == 0 && significand == 0; }
  [[nodiscard]] REPRO_HOST_DEVICE Term magnitude() const {
    return {significand, exponent, false, specials == kMinusInfinity ? kPlusInfinity : specials};
  }
};

REPRO_HOST_DEVICE Term<53> one() { return {1, 0, false, 0}; }

REPRO_HOST_DEVICE Specials infinity_of(bool negative) { return negative ? kMinusInfinity : kPlusInfinity; }

template <DType kType>
REPRO_HOST_DEVICE Term<fraction_bits(kType) + 1> decode(Unsigned<8 * size_of(kType)> bits) {
  static_assert(is_half_to_f64(kType), "sums take f16, bf16, f32 and f64");
  constexpr int kFraction = fraction_bits(kType);
  constexpr int kTopField = 2 * overflow_exponent(kType) - 1;
  constexpr decltype(bits) kLeadingOne = decltype(bits){1} << kFraction;
  const bool negative = bits >> (8 * size_of(kType) - 1) != 0;
  const int field = static_cast<int>(bits >> kFraction) & kTopField;
  const auto fraction = bits & (kLeadingOne - 1);
  return {field == 0 ? fraction : fraction | kLeadingOne, (field == 0 ? 0 : field - 1) + unit_exponent(kType),
          negative,
          field != kTopField ? 0
          : fraction != 0    ? kNan
                             : infinity_of(negative)};
}

template <class T>
REPRO_HOST_DEVICE auto term_of(T value) {
  BitsOf<dtype_of<T>()> bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return decode<dtype_of<T>()>(bits);
}

template <int kLeft, int kRight>
REPRO_HOST_DEVICE Term<kLeft + kRight> operator*(const Term<kLeft>& left, const Term<kRight>& right) {
  const bool negative = left.negative != right.negative;
  Specials specials = 0;
  if ((left.specials | right.specials) != 0) {
    const bool nan = left.specials == kNan || right.specials == kNan || left.is_zero() || right.is_zero();
    specials = nan ? kNan : infinity_of(negative);
  }
  return {Unsigned<kLeft + kRight>{left.significand} * right.significand, left.exponent + right.exponent,
          negative, specials};
}

// `value` is not zero.
REPRO_HOST_DEVICE int leading_zeros(std::uint64_t value) {
#ifdef __CUDA_ARCH__
  return __clzll(static_cast<long long>(value));
#else
  return __builtin_clzll(value);
#endif
}

// The bits of `term` rounded to nearest even. A significand above 64 bits must have its top bit set, or be
// zero.
template <int kBits>
REPRO_HOST_DEVICE std::uint64_t encode(const Term<kBits>& term, DType dtype) {
  const std::uint64_t sign = std::uint64_t{1} << (8 * size_of(dtype) - 1);
  const std::uint64_t infinity = (sign - 1) >> fraction_bits(dtype) << fraction_bits(dtype);
  if (term.specials == kNan) return sign - 1;
  if (term.specials != 0) return term.specials == kMinusInfinity ? sign | infinity : infinity;
  const std::uint64_t zero = term.negative ? sign : 0;
  if (term.significand == 0) return zero;

  auto significand = static_cast<std::uint64_t>(term.significand);
  int top = term.exponent + 63;
  if constexpr (kBits > 64) {
    significand = static_cast<std::uint64_t>(term.significand >> 64) | (significand != 0 ? 1 : 0);
    top += 64;
  }
  top -= leading_zeros(significand);
  significand <<= leading_zeros(significand);
  if (top >= overflow_exponent(dtype)) return zero | infinity;
  if (top < unit_exponent(dtype) - 1) return zero;

  const int binades = top - min_exponent(dtype);
  const int kept_bits = fraction_bits(dtype) + 1 + (binades < 0 ? binades : 0);
  const std::uint64_t kept = significand >> 1 >> (63 - kept_bits);
  const bool round_up = (significand << kept_bits | (kept & 1)) > std::uint64_t{1} << 63;
  // The leading one, and any carry out of the rounding, add to the exponent field.
  return zero | ((static_cast<std::uint64_t>(binades < 0 ? 0 : binades) << fraction_bits(dtype)) + kept +
                 (round_up ? 1 : 0));
}

template <class T, int kBits>
REPRO_HOST_DEVICE T value_of(const Term<kBits>& term) {
  const auto bits = static_cast<BitsOf<dtype_of<T>()>>(encode(term, dtype_of<T>()));
  T value;
  memcpy(static_cast<void*>(&value), &bits, sizeof bits);
  return value;
}

}  // namespace repro::detail
