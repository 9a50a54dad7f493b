// The functions to 70 bits or more, by their Taylor series, for the few arguments that an estimate leaves in
// doubt. An argument is a value of f32, and its result is finite and not zero.
#pragma once

#include "kernels/arith/formats.hpp"
#include "kernels/elementwise/math/constants.hpp"
#include "kernels/elementwise/math/double_double.hpp"

// For code that seldom runs. A GPU's compiler would otherwise copy it into each caller, and unroll it.
#ifdef __CUDACC__
#define REPRO_SELDOM_RUN __host__ __device__ __noinline__ inline
#define REPRO_ROLLED _Pragma("unroll 1")
#else
#define REPRO_SELDOM_RUN inline
#endif
#ifndef __CUDA_ARCH__
#undef REPRO_ROLLED
#define REPRO_ROLLED
#endif

namespace repro::elementwise::accurate {

using Known = FunctionConstants<double>;

template <const auto& kParts>
REPRO_HOST_DEVICE DoubleDouble constant() {
  constexpr double kHigh = kParts[0];
  constexpr double kLow = kParts[1];
  return {kHigh, kLow};
}

REPRO_HOST_DEVICE DoubleDouble times_power_of_two(DoubleDouble value, int exponent) {
  const double power = __builtin_bit_cast(double, static_cast<std::uint64_t>(1023 + exponent) << 52);
  return {value.high * power, value.low * power};
}

// For |r| up to ln(2) / 2. Each series here has the form r * (1 + ...), so it keeps its second term however
// small that is. It decides the rounding when r is itself a boundary.
REPRO_SELDOM_RUN DoubleDouble expm1_of_reduced(DoubleDouble r) {
  DoubleDouble sum = 1;
  REPRO_ROLLED
  for (int n = 23; n > 1; --n) sum = 1 + r / n * sum;
  return r * sum;
}

REPRO_HOST_DEVICE DoubleDouble exp2(DoubleDouble x) {
  const double k = std::rint(x.high);
  return times_power_of_two(1 + expm1_of_reduced((x - k) * constant<Known::kLn2>()), static_cast<int>(k));
}

REPRO_HOST_DEVICE DoubleDouble exp(double x) { return exp2(x * constant<Known::kLog2E>()); }

REPRO_HOST_DEVICE DoubleDouble expm1(double x) {
  return std::abs(x) < 0.34 ? expm1_of_reduced(x) : exp(x) - 1;
}

REPRO_HOST_DEVICE DoubleDouble tanh(double x) {
  // The quotient would lose the cube.
  if (std::abs(x) < 0x1p-26) return {x, x * x * x / -3};
  const DoubleDouble rise = expm1(2 * x);
  return rise / (rise + 2);
}

// The logarithm is exponent * ln(2) + rest.
struct LogParts {
  double exponent;
  DoubleDouble rest;
};

REPRO_SELDOM_RUN LogParts log_parts(DoubleDouble x) {
  const int exponent = static_cast<int>(__builtin_bit_cast(std::uint64_t, x.high * 1.4142) >> 52) - 1023;
  const DoubleDouble significand = times_power_of_two(x, -exponent);
  const DoubleDouble z = (significand - 1) / (significand + 1);
  const DoubleDouble square = z * z;
  DoubleDouble sum = 0;
  REPRO_ROLLED
  for (int n = 41; n > 0; n -= 2) sum = DoubleDouble(2) / n + square * sum;
  return {static_cast<double>(exponent), z * sum};
}

REPRO_HOST_DEVICE DoubleDouble log(DoubleDouble x) {
  const LogParts parts = log_parts(x);
  return parts.exponent * constant<Known::kLn2>() + parts.rest;
}

REPRO_HOST_DEVICE DoubleDouble log2(double x) {
  const LogParts parts = log_parts(x);
  return parts.exponent + parts.rest * constant<Known::kLog2E>();
}

// The angle of at most pi / 2 whose sine is the sine, or the cosine, of x.
REPRO_SELDOM_RUN DoubleDouble reduced_angle(float x, bool cosine) {
  using detail::Uint128;
  const DoubleDouble pi = constant<Known::kPi>();
  if (std::abs(x) < 1) return cosine ? times_power_of_two(pi, -1) - std::abs(x) : DoubleDouble(x);

  // |x| / pi modulo 2, in units of 2^-127. Higher digits of 1 / pi only add multiples of 2.
  constexpr Uint128 kUpper = Uint128{kInversePiWords[0]} << 64 | kInversePiWords[1];
  constexpr Uint128 kLower = Uint128{kInversePiWords[2]} << 64 | kInversePiWords[3];
  const auto term = detail::term_of(x);
  const int shift = 128 - term.exponent;
  const Uint128 digits = shift < 128 ? kUpper << (128 - shift) | kLower >> shift : kUpper >> (shift - 128);
  constexpr Uint128 kHalf = Uint128{1} << 126;
  const Uint128 half_turns = digits * term.significand + (cosine ? kHalf : 0);

  const Uint128 nearest_whole = (half_turns + kHalf) >> 127 << 127;
  const auto rest = static_cast<detail::Int128>(half_turns - nearest_whole);
  const auto piece = [rest](int first_bit, std::int64_t mask) {
    return static_cast<double>(static_cast<std::int64_t>(rest >> first_bit) & mask);
  };
  constexpr std::int64_t kMask = (std::int64_t{1} << 42) - 1;
  const DoubleDouble most = exact_sum(piece(84, -1) * 0x1p-43, piece(42, kMask) * 0x1p-85);
  const DoubleDouble angle = normalised(most.high, most.low + piece(0, kMask) * 0x1p-127) * pi;
  return (nearest_whole != 0) != (term.negative && !cosine) ? -angle : angle;
}

REPRO_HOST_DEVICE DoubleDouble sin_of_reduced(DoubleDouble r) {
  const DoubleDouble square = r * r;
  DoubleDouble sum = 1;
  REPRO_ROLLED
  for (int n = 28; n > 0; n -= 2) sum = 1 - square / (n * (n + 1)) * sum;
  return r * sum;
}

// For |x| up to 4, where the terms' cancellation costs 20 bits.
REPRO_HOST_DEVICE DoubleDouble erf(double x) {
  DoubleDouble power = x;
  DoubleDouble sum = x;
  REPRO_ROLLED
  for (int n = 1; std::abs(power.high) > 0x1p-80 * std::abs(x); ++n) {
    power = power * (-x * x) / n;
    sum = sum + power / (2 * n + 1);
  }
  return sum * constant<Known::kErfSlope>();
}

REPRO_HOST_DEVICE DoubleDouble rsqrt(double x) {
  const double rough = 1 / std::sqrt(x);
  return normalised(rough, (1 - DoubleDouble(rough) * rough * x).high * rough / 2);
}

// For a positive x.
REPRO_HOST_DEVICE DoubleDouble pow(double x, double y) {
  // Small whole powers of short numbers are the common way to hit a boundary.
  if (y >= 1 && y <= 8 && y == std::rint(y)) {
    DoubleDouble product = x;
    REPRO_ROLLED
    for (int n = 1; n < y; ++n) product = product * x;
    if (product.low == 0) return product;
  }
  const DoubleDouble exponent = log2(x) * y;
  const DoubleDouble power = exp2(exponent);
  // Others do too, as 6561^(15 / 8) does. A result that is within its own error of an f64 is taken for exact.
  const double error = power.high * (std::abs(exponent.high) + 4) * 0x1p-101;
  return std::abs(power.low) < error ? power.high : power;
}

}  // namespace repro::elementwise::accurate
