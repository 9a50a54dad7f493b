#include "reference/formats.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace repro::reference {
namespace {

std::int64_t offset_bytes(const ConstMatrixView& view, std::int64_t row, std::int64_t col) {
  return (row * view.row_stride + col * view.col_stride) * size_of(view.dtype);
}

}  // namespace

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return {5, 10};
    case DType::bf16: return {8, 7};
    case DType::f32: return {8, 23};
    case DType::e4m3: return {4, 3};
    case DType::e5m2: return {5, 2};
    default: return {11, 52};
  }
}

int exponent_in(DType dtype, double nonzero) {
  return std::max(std::ilogb(nonzero), format_of(dtype).least_exponent());
}

double value_of(std::uint64_t bits, DType dtype) {
  if (dtype == DType::i8) return static_cast<std::int8_t>(bits);
  if (dtype == DType::i32) return static_cast<std::int32_t>(bits);
  const Format format = format_of(dtype);
  const double sign = (bits & format.sign_bit()) != 0 ? -1 : 1;
  const std::uint64_t magnitude = bits & (format.sign_bit() - 1);
  if (magnitude == format.sign_bit() - 1) return NAN;
  if (dtype != DType::e4m3 && magnitude >= format.infinity()) {
    return magnitude == format.infinity() ? sign * INFINITY : NAN;
  }
  const int field = static_cast<int>(magnitude >> format.fraction_bits);
  const std::uint64_t significand =
      (magnitude & (format.implicit_bit() - 1)) + (field == 0 ? 0 : format.implicit_bit());
  return sign * std::ldexp(significand, std::max(field, 1) - format.bias() - format.fraction_bits);
}

std::uint64_t round_to(double value, DType dtype) {
  const Format format = format_of(dtype);
  if (std::isnan(value)) return format.sign_bit() - 1;
  const std::uint64_t sign = std::signbit(value) ? format.sign_bit() : 0;
  if (value == 0) return sign;
  if (std::isinf(value)) return sign | format.infinity();
  const int exponent = exponent_in(dtype, value);
  const double significand = std::nearbyint(std::ldexp(std::abs(value), format.fraction_bits - exponent));
  const std::uint64_t magnitude =
      (exponent - format.least_exponent()) * format.implicit_bit() + static_cast<std::uint64_t>(significand);
  return sign | std::min(magnitude, format.infinity());
}

std::uint64_t element_bits(const ConstMatrixView& view, std::int64_t row, std::int64_t col) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const char*>(view.data) + offset_bytes(view, row, col), size_of(view.dtype));
  return bits;
}

double element(const ConstMatrixView& view, std::int64_t row, std::int64_t col) {
  return value_of(element_bits(view, row, col), view.dtype);
}

void set_element(const MatrixView& view, std::int64_t row, std::int64_t col, std::uint64_t bits) {
  std::memcpy(static_cast<char*>(view.data) + offset_bytes(view, row, col), &bits, size_of(view.dtype));
}

std::vector<double> row_values(const ConstMatrixView& view, std::int64_t row) {
  std::vector<double> values(view.cols);
  for (std::int64_t col = 0; col < view.cols; ++col) values[col] = element(view, row, col);
  return values;
}

}  // namespace repro::reference
