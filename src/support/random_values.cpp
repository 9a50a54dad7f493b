#include "src/support/random_values.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/arith/formats.hpp"

namespace repro::support {

std::string_view name(Values values) {
  constexpr std::array kNames{"normal",      "spread",  "near-two", "sparse",         "tiny",
                              "huge",        "special", "any-bits", "full-precision", "half-range",
                              "whole-range", "least",   "greatest", "fine-normal"};
  return kNames.at(static_cast<std::size_t>(values));
}

std::uint64_t bits_of(double value, DType dtype) {
  if (dtype == DType::f64) return std::bit_cast<std::uint64_t>(value);
  const auto single = static_cast<float>(value);
  return dtype == DType::f32 ? std::bit_cast<std::uint32_t>(single) : arith::narrow(single, dtype);
}

std::vector<std::int64_t> random_order(std::int64_t count, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t left = order.size(); left > 1; --left) std::swap(order[left - 1], order[engine() % left]);
  return order;
}

// The sum of twelve uniform numbers has variance 1. It has 20 bits, so the rest may be drawn too.
double RandomValues::normal() {
  int sum = 0;
  for (int draw = 0; draw < 3; ++draw) {
    const std::uint64_t bits = engine_();
    for (int shift = 0; shift < 64; shift += 16) sum += static_cast<int>(bits >> shift & 0xFFFF);
  }
  const double fraction = dtype_ == DType::f64 || values_ == Values::fine_normal
                              ? static_cast<double>(engine_() >> 11) * 0x1p-53
                              : 0;
  return (sum - 6 * 0xFFFF + fraction) * 0x1p-16;
}

int RandomValues::between(int least, int greatest) {
  return least + static_cast<int>(below(greatest - least + 1));
}

double RandomValues::scaled_normal(int least_exponent, int greatest_exponent) {
  const int exponent = between(least_exponent, greatest_exponent);
  return std::ldexp(normal(), exponent);
}

double RandomValues::tiny() {
  if (dtype_ == DType::f16) return scaled_normal(-24, -12);
  const bool subnormal = below(8) == 0;
  if (dtype_ == DType::f64) return subnormal ? scaled_normal(-1074, -1021) : scaled_normal(-538, -510);
  return subnormal ? scaled_normal(-133, -125) : scaled_normal(-76, -62);
}

std::uint64_t RandomValues::any_bits() { return engine_() >> (64 - 8 * size_of(dtype_)); }

std::uint64_t RandomValues::with_exponent_field(int least, int greatest) {
  const int shift = arith::fraction_bits(dtype_);
  const std::uint64_t field = between(least, greatest);
  return (any_bits() & ~bits_of(INFINITY, dtype_)) | field << shift;
}

std::uint64_t RandomValues::next() {
  const bool f16 = dtype_ == DType::f16;
  const bool f64 = dtype_ == DType::f64;
  const int bias = 1 - arith::min_exponent(dtype_);
  double value = 0;
  switch (values_) {
    case Values::fine_normal:
    case Values::normal: value = normal(); break;
    case Values::spread:
      value = f16 ? scaled_normal(-12, 4) : f64 ? scaled_normal(-50, 50) : scaled_normal(-20, 20);
      break;
    case Values::near_two: value = 2 - between(1, 2) * (f16 ? 0x1p-10 : f64 ? 0x1p-52 : 0x1p-7); break;
    case Values::sparse: value = below(8) == 0 ? normal() : std::copysign(0.0, normal()); break;
    case Values::tiny: value = tiny(); break;
    case Values::huge:
      value = f16 ? scaled_normal(3, 7) : f64 ? scaled_normal(504, 511) : scaled_normal(56, 63);
      break;
    case Values::special: {
      constexpr std::array kSpecials{INFINITY, -INFINITY, NAN, 0.0F, -0.0F, 0.0F};
      const std::uint64_t pick = below(400);
      value = pick < kSpecials.size() ? kSpecials[pick] : normal();
      break;
    }
    case Values::any_bits: return any_bits();
    case Values::full_precision: return with_exponent_field(bias - 3, bias + 1);
    case Values::half_range: return with_exponent_field(bias - bias * 7 / 16, bias + bias * 7 / 16);
    case Values::whole_range: return with_exponent_field(0, 2 * bias);
    case Values::least: return with_exponent_field(0, 1);
    case Values::greatest: return with_exponent_field(2 * bias - 2, 2 * bias);
  }
  return bits_of(value, dtype_);
}

}  // namespace repro::support
