#include "reference/error_bound.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "reference/formats.hpp"

namespace repro::reference {

double dot_error_bound(Arithmetic arithmetic, Inputs inputs, std::span<const double> a,
                       std::span<const double> b, std::int64_t split_k) {
  const auto leaf = static_cast<double>(leaf_length(std::ssize(a), split_k, inputs));
  const double length = std::min<double>(leaf, kRunLength);
  const auto k = static_cast<double>(a.size());
  const double levels = std::log2(split_k) + (leaf > length ? std::ceil(std::log2(leaf / length)) : 0);
  const auto size = [&](double value, DType dtype) {
    if (value == 0 || arithmetic == Arithmetic::ieee) return std::abs(value);
    return std::max(std::abs(value), std::ldexp(1.0, format_of(dtype).least_exponent()));
  };
  double total = 0;
  for (std::size_t i = 0; i < a.size(); ++i) total += size(a[i], inputs.a) * size(b[i], inputs.b);

  if (arithmetic == Arithmetic::ieee) {
    const bool f64 = inputs.a == DType::f64;
    const double growth = (length + levels) * (f64 ? 0x1p-53 : 0x1p-24);
    return growth / (1 - growth) * total + k * (f64 ? 0x1p-1074 : 0x1p-149);
  }
  if (size_of(inputs.a) == 1) {
    const double part_error = arithmetic == Arithmetic::hopper       ? 4 * 34 * 0x1p-13
                              : arithmetic == Arithmetic::hopper_f16 ? 8 * (17 * 0x1p-25 + 0x1p-23)
                                                                     : 16 * (9 * 0x1p-24 + 0x1p-23);
    return (part_error + 0x1p-23 * (length / 128 + levels)) * total;
  }

  const bool hopper = arithmetic == Arithmetic::hopper;
  const bool tf32 = inputs.a == DType::f32;
  const double block_length = (hopper ? 16.0 : 8.0) / (tf32 ? 2 : 1);
  const double block_error = (block_length + 1) * (hopper ? 0x1p-25 : 0x1p-24) + 0x1p-23;
  return ((tf32 ? 0x1p-9 : 0) + block_error * length / block_length + 0x1p-23 * levels) * total +
         0x1p-146 * std::ceil(k / block_length);
}

double tree_error_bound(DType input, std::span<const double> a, std::span<const double> b) {
  const double unit_roundoff = input == DType::f64 ? 0x1p-53 : 0x1p-24;
  const double least_number = input == DType::f64 ? 0x1p-1074 : 0x1p-149;
  double total = 0;
  for (std::size_t i = 0; i < a.size(); ++i) total += std::abs(a[i] * b[i]);
  const int roundings = 1 + std::countr_zero(std::bit_ceil(a.size()));
  const double growth = roundings * unit_roundoff;
  return growth / (1 - growth) * total + least_number * static_cast<double>(a.size());
}

}  // namespace repro::reference
