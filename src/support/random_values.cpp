#include "src/support/random_values.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/arith/formats.hpp"

namespace repro::support {
namespace {

using detail::is_integer;

constexpr std::uint64_t kFloat8Nan = 0x7F;

int fraction_width(DType dtype) { return arith::significand_bits(dtype) - 1; }

int exponent_bias(DType dtype) { return (1 << (8 * size_of(dtype) - fraction_width(dtype) - 2)) - 1; }

std::uint64_t integer_bits(double value, DType dtype) {
  const int width = 8 * size_of(dtype);
  const double end = std::ldexp(1, width - 1);
  const double nearest = std::isnan(value) ? 0 : std::clamp(std::nearbyint(value), -end, end - 1);
  return static_cast<std::int64_t>(nearest) & ((std::int64_t{1} << width) - 1);
}

std::uint64_t float8_bits(double value, DType dtype) {
  if (std::isnan(value)) return kFloat8Nan;
  const int width = fraction_width(dtype);
  const int least = 1 - exponent_bias(dtype);
  const double magnitude = std::min(std::abs(value), 0x1p20);
  const int exponent = magnitude == 0 ? least : std::max(std::ilogb(magnitude), least);
  const auto significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, width - exponent)));
  const int overflow = dtype == DType::e4m3 ? kFloat8Nan : 0x7C;
  return (std::signbit(value) ? 0x80 : 0) | std::min(((exponent - least) << width) + significand, overflow);
}

// The least and greatest powers of two that scale each kind of value.
struct Exponents {
  std::array<int, 2> spread, huge, tiny;
  std::array<int, 2> subnormal = {};  // for one tiny value in eight, where the others are normal numbers
};

Exponents exponents_of(DType dtype) {
  switch (dtype) {
    case DType::e4m3: return {{-7, 6}, {4, 6}, {-9, -5}};
    case DType::e5m2: return {{-13, 8}, {3, 7}, {-16, -12}};
    case DType::f16: return {{-12, 4}, {3, 7}, {-24, -12}};
    case DType::f64: return {{-50, 50}, {504, 511}, {-538, -510}, {-1074, -1021}};
    default: return {{-20, 20}, {56, 63}, {-76, -62}, {-133, -125}};
  }
}

}  // namespace

std::string_view name(Values values) {
  constexpr std::array kNames{"normal",      "spread",  "near-two", "sparse",         "tiny",
                              "huge",        "special", "any-bits", "full-precision", "half-range",
                              "whole-range", "least",   "greatest", "fine-normal"};
  return kNames.at(static_cast<std::size_t>(values));
}

std::uint64_t bits_of(double value, DType dtype) {
  if (dtype == DType::f64) return std::bit_cast<std::uint64_t>(value);
  if (is_integer(dtype)) return integer_bits(value, dtype);
  if (size_of(dtype) == 1) return float8_bits(value, dtype);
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

double RandomValues::scaled_normal(std::array<int, 2> exponents) {
  const int exponent = between(exponents[0], exponents[1]);
  return std::ldexp(normal(), exponent);
}

std::uint64_t RandomValues::integer() {
  const int width = 8 * size_of(dtype_);
  const double end = std::ldexp(1, width - 1);
  const auto usual = [&] { return normal() * end / 4; };
  const auto extreme = [&] { return below(2) == 0 ? -end : end; };
  switch (values_) {
    case Values::normal:
    case Values::fine_normal: return bits_of(usual(), dtype_);
    case Values::spread: return bits_of(scaled_normal({0, width - 2}), dtype_);
    case Values::near_two: return bits_of(end - between(1, 2), dtype_);
    case Values::sparse: return bits_of(below(8) == 0 ? usual() : 0, dtype_);
    case Values::special: return bits_of(below(16) == 0 ? extreme() : usual(), dtype_);
    case Values::tiny:
    case Values::least: return bits_of(between(-2, 2), dtype_);
    case Values::huge:
    case Values::greatest: return bits_of(extreme(), dtype_);
    default: return any_bits();
  }
}

std::uint64_t RandomValues::any_bits() { return engine_() >> (64 - 8 * size_of(dtype_)); }

std::uint64_t RandomValues::with_exponent_field(int least, int greatest) {
  const int shift = fraction_width(dtype_);
  const std::uint64_t mask = 2 * exponent_bias(dtype_) + 1;
  const std::uint64_t field = between(least, greatest);
  const std::uint64_t bits = (any_bits() & ~(mask << shift)) | field << shift;
  return dtype_ == DType::e4m3 && (bits & kFloat8Nan) == kFloat8Nan ? bits - 1 : bits;
}

std::uint64_t RandomValues::next() {
  if (is_integer(dtype_)) return integer();
  const int bias = exponent_bias(dtype_);
  const int top_field = dtype_ == DType::e4m3 ? 2 * bias + 1 : 2 * bias;
  const Exponents exponents = exponents_of(dtype_);
  double value = 0;
  switch (values_) {
    case Values::fine_normal:
    case Values::normal: value = normal(); break;
    case Values::spread: value = scaled_normal(exponents.spread); break;
    case Values::near_two:
      value = 2 - std::ldexp(between(1, 2), dtype_ == DType::f32 ? -7 : -fraction_width(dtype_));
      break;
    case Values::sparse: value = below(8) == 0 ? normal() : std::copysign(0.0, normal()); break;
    case Values::tiny:
      value =
          scaled_normal(exponents.subnormal[0] != 0 && below(8) == 0 ? exponents.subnormal : exponents.tiny);
      break;
    case Values::huge: value = scaled_normal(exponents.huge); break;
    case Values::special: {
      constexpr std::array kSpecials{INFINITY, -INFINITY, NAN, 0.0F, -0.0F, 0.0F};
      const std::uint64_t pick = below(400);
      value = pick < kSpecials.size() ? kSpecials[pick] : normal();
      break;
    }
    case Values::any_bits: return any_bits();
    case Values::full_precision: return with_exponent_field(bias - 3, bias + 1);
    case Values::half_range: return with_exponent_field(bias - bias * 7 / 16, bias + bias * 7 / 16);
    case Values::whole_range: return with_exponent_field(0, top_field);
    case Values::least: return with_exponent_field(0, 1);
    case Values::greatest: return with_exponent_field(top_field - 2, top_field);
  }
  return bits_of(value, dtype_);
}

}  // namespace repro::support
