// The sum of `scatter_add`. One pass over the terms chooses a unit, and a second adds them as integers.
#pragma once

#include <cmath>

#include "kernels/arith/formats.hpp"

namespace repro {

// All that the unit depends on. Real is float if that holds every term.
template <class Real>
struct TermBounds {
  Real magnitude = 0;  // the greatest
  Real special = 0;    // the sum of those that are not finite, which is the same in any order
  int nonzero = 0;

  // It has no branch, so that a CPU's compiler can take several columns at once.
  REPRO_HOST_DEVICE void add(Real term) {
    const Real size = std::abs(term);
    magnitude = size > magnitude ? size : magnitude;
    special += term - term == 0 ? 0 : term;  // NOLINT(misc-redundant-expression)
    nonzero += term != 0 ? 1 : 0;
  }
};

// Counts in the least power of two at which the terms cannot overflow 64 bits.
template <class Real>
class TermUnit {
 public:
  TermUnit() = default;
  REPRO_HOST_DEVICE explicit TermUnit(const TermBounds<Real>& bounds) : special_(bounds.special) {
    if (special_ != 0 || bounds.nonzero == 0) return;
    const int count_log2 = exponent_of(2.0 * bounds.nonzero - 1);
    scale_log2_ = 62 - count_log2 - exponent_of(bounds.magnitude);
  }

  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t units_in(Real term) const {
    return static_cast<std::int64_t>(scaled(special_ == 0 ? term : 0, scale_log2_));
  }

  [[nodiscard]] REPRO_HOST_DEVICE double value_of(std::int64_t units) const {
    return special_ == 0 ? scaled(static_cast<double>(units), -scale_log2_) : special_;
  }

 private:
  // Of a number that is not negative.
  REPRO_HOST_DEVICE static int exponent_of(double value) {
    const auto field = static_cast<int>(__builtin_bit_cast(std::uint64_t, value) >> 52);
    return (field > 0 ? field : 1) - 1023;
  }

  REPRO_HOST_DEVICE static double power_of_two(int exponent) {
    return __builtin_bit_cast(double, static_cast<std::uint64_t>(exponent + 1023) << 52);
  }

  // For terms in f64 the power may lie outside f64's range. Only the second product can round what matters.
  REPRO_HOST_DEVICE static double scaled(double value, int exponent) {
    if constexpr (sizeof(Real) == 4) return value * power_of_two(exponent);
    return value * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
  }

  Real special_ = 0;
  int scale_log2_ = 0;
};

template <class Real>
REPRO_HOST_DEVICE Real load_term(const void* data, DType dtype, std::int64_t index) {
  if constexpr (sizeof(Real) == 8) {
    if (dtype == DType::f64) return static_cast<const double*>(data)[index];
  }
  if (dtype == DType::f32) return static_cast<const float*>(data)[index];
  return arith::widen(static_cast<const std::uint16_t*>(data)[index], dtype);
}

}  // namespace repro
