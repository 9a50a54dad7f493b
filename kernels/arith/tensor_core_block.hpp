// One step of a tensor core's chain, for any inputs (docs/arithmetic.md).
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/arith/formats.hpp"
#include "repro/options.hpp"

namespace repro::arith {

struct BlockRule {
  int length;              // products in a block
  int fraction_bits;       // kept in each term, below the block's exponent
  int exponent_floor;      // the least that the block's exponent can be
  std::uint32_t sum_mask;  // the bits of an f32 that the sum keeps
};

// An f32 input means tf32.
constexpr BlockRule block_rule(DType input, Arithmetic arithmetic) {
  const int bytes = size_of(input);
  if (arithmetic == Arithmetic::ampere) return {16 / bytes, 24, -132, ~0U};
  if (bytes == 1) return {32, 13, -133, ~0U << (kF32FractionBits - 13)};
  return {32 / bytes, 25, -133, ~0U};
}

// What a tensor core makes of a factor that was widened to f32.
struct FactorRule {
  int least_exponent;  // a subnormal counts with it
  std::uint32_t mask;  // the bits that are read
};

constexpr FactorRule factor_rule(DType input) {
  if (input == DType::e4m3) return {-6, ~0U};
  return {min_exponent(input == DType::e5m2 ? DType::f16 : input), input == DType::f32 ? ~0U << 13 : ~0U};
}

struct TensorCore {
  BlockRule block;
  FactorRule a;
  FactorRule b;
};

constexpr TensorCore tensor_core(DType a, DType b, Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::hopper_f16 || arithmetic == Arithmetic::ampere_f16) {
    a = b = DType::f16;
    arithmetic = arithmetic == Arithmetic::hopper_f16 ? Arithmetic::hopper : Arithmetic::ampere;
  }
  return {block_rule(a, arithmetic), factor_rule(a), factor_rule(b)};
}

inline int term_exponent(float value, int least_exponent) {
  const auto field = static_cast<int>((std::bit_cast<std::uint32_t>(value) & ~kF32Sign) >> kF32FractionBits);
  return std::max(field - kF32Bias, least_exponent);
}

inline double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

inline float truncate_to_f32(double value, std::uint32_t mask) {
  if (std::abs(value) >= 0x1p128) return value > 0 ? INFINITY : -INFINITY;
  auto rounded = static_cast<float>(value);
  if (std::abs(rounded) > std::abs(value)) rounded = std::nextafter(rounded, 0.0F);
  rounded = std::bit_cast<float>(std::bit_cast<std::uint32_t>(rounded) & mask);
  return rounded == 0 ? 0.0F : rounded;
}

// c plus a block's products. The factors lie `stride` apart, widened and masked. Doubles hold every product
// exactly.
inline float tensor_core_block(const TensorCore& core, const float* a, const float* b, int stride, float c) {
  const BlockRule& rule = core.block;
  const int end = rule.length * stride;
  int exponent = c == 0 ? rule.exponent_floor : term_exponent(c, kF32MinExponent);
  double ieee_sum = c;
  for (int k = 0; k < end; k += stride) {
    const double product = static_cast<double>(a[k]) * b[k];
    ieee_sum += product;
    if (product == 0) continue;
    exponent = std::max(
        exponent, term_exponent(a[k], core.a.least_exponent) + term_exponent(b[k], core.b.least_exponent));
  }
  if (!std::isfinite(ieee_sum)) return static_cast<float>(ieee_sum);

  const double to_units = power_of_two(rule.fraction_bits - exponent);
  auto units = static_cast<std::int64_t>(c * to_units);
  for (int k = 0; k < end; k += stride) units += static_cast<std::int64_t>(a[k] * to_units * b[k]);
  return truncate_to_f32(static_cast<double>(units) * power_of_two(exponent - rule.fraction_bits),
                         rule.sum_mask);
}

}  // namespace repro::arith
