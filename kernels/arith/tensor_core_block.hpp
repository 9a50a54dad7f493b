// One step of a tensor core's chain, for any inputs (docs/arithmetic.md).
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>

#include "kernels/arith/formats.hpp"
#include "repro/options.hpp"

namespace repro::arith {

struct BlockRule {
  int length;          // products in a block
  int fraction_bits;   // kept in each term, below the block's exponent
  int exponent_floor;  // the least that the block's exponent can be
};

inline constexpr int kMaxBlockLength = 16;

constexpr BlockRule block_rule(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::hopper ? BlockRule{16, 25, -133} : BlockRule{8, 24, -132};
}

// A subnormal counts with its own format's least normal exponent.
inline int term_exponent(float value, DType dtype) {
  const auto field = static_cast<int>((std::bit_cast<std::uint32_t>(value) & ~kF32Sign) >> kF32FractionBits);
  return std::max(field - kF32Bias, min_exponent(dtype));
}

inline double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

inline float truncate_to_f32(double value) {
  if (std::abs(value) >= 0x1p128) return value > 0 ? INFINITY : -INFINITY;
  auto rounded = static_cast<float>(value);
  if (std::abs(rounded) > std::abs(value)) rounded = std::nextafter(rounded, 0.0F);
  return rounded == 0 ? 0.0F : rounded;
}

// c plus the products of a and b, whose values were widened from `input`. Doubles hold every product exactly.
inline float tensor_core_block(const BlockRule& rule, DType input, std::span<const float> a,
                               std::span<const float> b, float c) {
  int exponent = c == 0 ? rule.exponent_floor : term_exponent(c, DType::f32);
  double ieee_sum = c;
  for (std::size_t k = 0; k < a.size(); ++k) {
    const double product = static_cast<double>(a[k]) * b[k];
    ieee_sum += product;
    if (product != 0) exponent = std::max(exponent, term_exponent(a[k], input) + term_exponent(b[k], input));
  }
  if (!std::isfinite(ieee_sum)) return static_cast<float>(ieee_sum);

  const double to_units = power_of_two(rule.fraction_bits - exponent);
  auto units = static_cast<std::int64_t>(c * to_units);
  for (std::size_t k = 0; k < a.size(); ++k) units += static_cast<std::int64_t>(a[k] * to_units * b[k]);
  return truncate_to_f32(static_cast<double>(units) * power_of_two(exponent - rule.fraction_bits));
}

}  // namespace repro::arith
