// Telling whether an estimate rounds into a narrower type as the true value does.
#pragma once

#include "kernels/arith/formats.hpp"

namespace repro::elementwise {

// How far an estimate may be from the true value, in units of its last place.
inline constexpr int kF32EstimateMargin = 16;
inline constexpr int kF64EstimateMargin = 32;
// The error of log2(x) is multiplied by an exponent of up to 150.
inline constexpr int kPowEstimateMargin = 2048;

// The numbers half way between those of the narrower type, as seen in Real.
template <class Real>
struct Boundaries {
  using Bits = detail::Unsigned<8 * sizeof(Real)>;

  REPRO_HOST_DEVICE static constexpr Boundaries of(DType narrower, int margin) {
    constexpr int kFraction = detail::fraction_bits(dtype_of<Real>());
    constexpr int kBias = 1 - detail::min_exponent(dtype_of<Real>());
    constexpr int kWidth = 8 * sizeof(Real);
    const int dropped = kFraction - detail::fraction_bits(narrower);
    const int shift = kWidth - dropped;
    return {__builtin_bit_cast(Real, static_cast<Bits>(1 - detail::min_exponent(narrower)) << kFraction),
            __builtin_bit_cast(Real, Bits{kBias} << kFraction | Bits{1} << (dropped - 1)), shift,
            (static_cast<Bits>(margin) << shift) + (Bits{1} << (kWidth - 1)),
            static_cast<Bits>(margin) << (shift + 1)};
  }

  // True, or all ones, in each lane that is within the margin of one.
  template <class Lanes>
  [[nodiscard]] REPRO_HOST_DEVICE auto are_near(typename Lanes::Value estimate) const {
    return (__builtin_bit_cast(typename Lanes::Bits, estimate * scale) << shift) + offset <= span;
  }

  // It makes the narrower type's least normal number Real's, so that rounding drops the same bits of any.
  Real scale;
  Real example;  // the one just above 1
  int shift;     // leaves only the dropped bits
  Bits offset;   // takes the start of the margin to zero
  Bits span;
};

}  // namespace repro::elementwise
