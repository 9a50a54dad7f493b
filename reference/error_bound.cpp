#include "reference/error_bound.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "reference/ordered_model.hpp"

namespace repro::reference {

double dot_error_bound(Arithmetic arithmetic, DType input, std::span<const double> a,
                       std::span<const double> b, std::int64_t split_k) {
  const double least_normal = input == DType::f16 ? 0x1p-14 : 0x1p-126;
  const auto size = [&](double value) { return value == 0 ? 0 : std::max(std::abs(value), least_normal); };
  double total = 0;
  for (std::size_t k = 0; k < a.size(); ++k) total += size(a[k]) * size(b[k]);

  const double block_length = arithmetic == Arithmetic::hopper ? 16 : 8;
  const double block_error = arithmetic == Arithmetic::hopper ? 21 * 0x1p-25 : 11 * 0x1p-24;
  const double leaf_blocks = static_cast<double>(leaf_length(std::ssize(a), split_k, input)) / block_length;
  return (block_error * leaf_blocks + 0x1p-23 * std::log2(split_k)) * total +
         0x1p-146 * std::ceil(static_cast<double>(a.size()) / block_length);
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
