// Correct rounding of one element whose estimate was in doubt.
#pragma once

#include "kernels/elementwise/math/accurate.hpp"
#include "kernels/elementwise/math/boundaries.hpp"
#include "kernels/elementwise/math/estimates.hpp"
#include "kernels/elementwise/math/scalar_lanes.hpp"

namespace repro::elementwise {

using WideEstimates = Estimates<ScalarLanes<double>>;

// Of the two numbers around `nearest + rest`, the one whose last bit is set, unless `rest` is zero. That
// rounds into any type with two bits fewer as the sum does.
template <class Real>
REPRO_HOST_DEVICE Real rounded_to_odd(Real nearest, double rest) {
  if (!(std::abs(rest) > 0)) return nearest;
  const auto bits = __builtin_bit_cast(detail::Unsigned<8 * sizeof(Real)>, nearest);
  const bool is_too_large = (rest < 0) != (bits >> (8 * sizeof(Real) - 1) != 0);
  return __builtin_bit_cast(Real, (bits - (is_too_large ? 1 : 0)) | 1);
}

// An f32 that rounds into `out` as the value does.
REPRO_HOST_DEVICE float stand_in_for(DoubleDouble value, DType out) {
  const double odd = rounded_to_odd(value.high, value.low);
  const auto nearest = static_cast<float>(odd);
  return out == DType::f32 ? nearest : rounded_to_odd(nearest, odd - nearest);
}

REPRO_HOST_DEVICE double arithmetic_in_f64(Formula formula, double x, double y) {
  double result = 0;
  with_arithmetic(formula, [&](auto known) { result = WideEstimates::of<decltype(known)::value>(x, y, 0); });
  return result;
}

// Each of the following gives an f32 that rounds into `out` as the true value does.

// Of the operations on f32 values, only a sum can be too near a 16-bit boundary for f64 to tell.
REPRO_SELDOM_RUN float settle_arithmetic(Formula formula, float x, float y, DType out) {
  if (formula == Formula::add) return stand_in_for(exact_sum(x, y), out);
  if (formula == Formula::subtract) return stand_in_for(exact_sum(x, -y), out);
  return stand_in_for(arithmetic_in_f64(formula, x, y), out);
}

REPRO_HOST_DEVICE bool is_in_doubt(double estimate, DType out, int margin) {
  return std::abs(estimate) > 0 &&
         Boundaries<double>::of(out, margin).are_near<ScalarLanes<double>>(estimate);
}

REPRO_SELDOM_RUN float settle_wave(float x, bool cosine, DType out) {
  if (!(std::abs(x) < INFINITY)) return NAN;
  const DoubleDouble angle = accurate::reduced_angle(x, cosine);
  const double estimate = WideEstimates::sin_of_reduced(angle.high);
  return stand_in_for(
      is_in_doubt(estimate, out, kF64EstimateMargin) ? accurate::sin_of_reduced(angle) : estimate, out);
}

// The error of log2(x) is multiplied by the result's exponent, so most results need little of pow's margin.
REPRO_HOST_DEVICE int pow_margin(double estimate) {
  const int exponent = static_cast<int>(__builtin_bit_cast(std::uint64_t, estimate) >> 52 & 0x7FF) - 1023;
  const int margin = kF64EstimateMargin + 16 * ((exponent < 0 ? -exponent : exponent) + 1);
  return margin < kPowEstimateMargin ? margin : kPowEstimateMargin;
}

REPRO_SELDOM_RUN float settle_pow(float x, float y, DType out) {
  const double estimate = WideEstimates::of<Formula::pow>(x, y, 0);
  if (!is_in_doubt(estimate, out, pow_margin(estimate))) return stand_in_for(estimate, out);
  const DoubleDouble power = accurate::pow(std::abs(x), y);
  return stand_in_for(estimate < 0 ? -power : power, out);
}

template <Formula kFormula>
REPRO_HOST_DEVICE DoubleDouble accurately(double x) {
  if constexpr (kFormula == Formula::rsqrt) return accurate::rsqrt(x);
  if constexpr (kFormula == Formula::exp) return accurate::exp(x);
  if constexpr (kFormula == Formula::exp2) return accurate::exp2(x);
  if constexpr (kFormula == Formula::expm1) return accurate::expm1(x);
  if constexpr (kFormula == Formula::log) return accurate::log(x);
  if constexpr (kFormula == Formula::log2) return accurate::log2(x);
  if constexpr (kFormula == Formula::log1p) return accurate::log(exact_sum(1, x));
  if constexpr (kFormula == Formula::tanh) return accurate::tanh(x);
  if constexpr (kFormula == Formula::erf) return accurate::erf(x);
  if constexpr (kFormula == Formula::cube) return DoubleDouble(x * x) * x;
}

// For a formula from rsqrt to cube.
REPRO_SELDOM_RUN float settle_function(Formula formula, float x, DType out) {
  if (formula == Formula::sin || formula == Formula::cos) return settle_wave(x, formula == Formula::cos, out);
  DoubleDouble value = 0;
  with_formula<Formula::rsqrt, Formula::cube>(formula, [&](auto known) {
    constexpr Formula kFormula = decltype(known)::value;
    if constexpr (kFormula != Formula::sin && kFormula != Formula::cos) {
      const double estimate = WideEstimates::of<kFormula>(x, 0, 0);
      value = is_in_doubt(estimate, out, kF64EstimateMargin) ? accurately<kFormula>(x) : estimate;
    }
  });
  return stand_in_for(value, out);
}

}  // namespace repro::elementwise
