#include "reference/ordered_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

namespace repro::reference {
namespace {

struct Format {
  int exponent_bits;
  int fraction_bits;

  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] int least_exponent() const { return 1 - bias(); }
  [[nodiscard]] std::uint32_t sign_bit() const { return 1U << (exponent_bits + fraction_bits); }
  [[nodiscard]] std::uint32_t infinity() const { return sign_bit() - (1U << fraction_bits); }
};

Format format_of(DType dtype) {
  return dtype == DType::f16 ? Format{5, 10} : dtype == DType::bf16 ? Format{8, 7} : Format{8, 23};
}

int exponent_in(DType dtype, double nonzero) {
  return std::max(std::ilogb(nonzero), format_of(dtype).least_exponent());
}

float block(Arithmetic arithmetic, DType input, std::span<const double> a, std::span<const double> b,
            float c) {
  const int kept_bits = arithmetic == Arithmetic::hopper ? 25 : 24;
  int exponent = arithmetic == Arithmetic::hopper ? -133 : -132;

  double ieee_sum = c;
  for (std::size_t k = 0; k < a.size(); ++k) ieee_sum += a[k] * b[k];
  if (!std::isfinite(ieee_sum)) return static_cast<float>(ieee_sum);

  if (c != 0) exponent = std::max(exponent, exponent_in(DType::f32, c));
  for (std::size_t k = 0; k < a.size(); ++k) {
    if (a[k] != 0 && b[k] != 0) {
      exponent = std::max(exponent, exponent_in(input, a[k]) + exponent_in(input, b[k]));
    }
  }
  // Every value here has fewer than 53 significant bits, so the doubles are exact.
  const double unit = std::ldexp(1.0, exponent - kept_bits);
  double sum = std::trunc(c / unit) * unit;
  for (std::size_t k = 0; k < a.size(); ++k) sum += std::trunc(a[k] * b[k] / unit) * unit;
  if (sum == 0) return 0;

  const double last_place = std::ldexp(1.0, exponent_in(DType::f32, sum) - 23);
  sum = std::trunc(sum / last_place) * last_place;
  if (sum == 0) return 0;
  if (std::abs(sum) >= std::ldexp(1.0, 128)) return sum > 0 ? INFINITY : -INFINITY;
  return static_cast<float>(sum);
}

struct Dot {
  Arithmetic arithmetic;
  DType input;
  std::span<const double> a;
  std::span<const double> b;
  std::size_t leaf_length;

  [[nodiscard]] float tree(std::size_t first_leaf, std::size_t leaves) const {
    if (a.empty() || first_leaf > (a.size() - 1) / leaf_length) return 0;
    if (leaves > 1) return tree(first_leaf, leaves / 2) + tree(first_leaf + leaves / 2, leaves / 2);
    const std::size_t first = first_leaf * leaf_length;
    const std::size_t count = std::min(leaf_length, a.size() - first);
    return chain(arithmetic, input, a.subspan(first, count), b.subspan(first, count), 0);
  }
};

std::int64_t offset_bytes(const ConstMatrixView& view, std::int64_t row, std::int64_t col) {
  return (row * view.row_stride + col * view.col_stride) * size_of(view.dtype);
}

double element(const ConstMatrixView& view, std::int64_t row, std::int64_t col) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, static_cast<const char*>(view.data) + offset_bytes(view, row, col), size_of(view.dtype));
  return value_of(bits, view.dtype);
}

}  // namespace

double value_of(std::uint32_t bits, DType dtype) {
  const Format format = format_of(dtype);
  const double sign = (bits & format.sign_bit()) != 0 ? -1 : 1;
  const std::uint32_t magnitude = bits & (format.sign_bit() - 1);
  if (magnitude > format.infinity()) return NAN;
  if (magnitude == format.infinity()) return sign * INFINITY;
  const int field = static_cast<int>(magnitude >> format.fraction_bits);
  const double fraction = std::ldexp(magnitude % (1U << format.fraction_bits), -format.fraction_bits);
  return sign * (field == 0 ? std::ldexp(fraction, format.least_exponent())
                            : std::ldexp(1 + fraction, field - format.bias()));
}

std::uint32_t round_to(double value, DType dtype) {
  const Format format = format_of(dtype);
  if (std::isnan(value)) return format.sign_bit() - 1;
  const std::uint32_t sign = std::signbit(value) ? format.sign_bit() : 0;
  if (value == 0) return sign;
  if (std::isinf(value)) return sign | format.infinity();
  const int exponent = exponent_in(dtype, value);
  const double significand = std::nearbyint(std::ldexp(std::abs(value), format.fraction_bits - exponent));
  const double magnitude = std::ldexp(exponent - format.least_exponent(), format.fraction_bits) + significand;
  return sign | static_cast<std::uint32_t>(std::min<double>(magnitude, format.infinity()));
}

float chain(Arithmetic arithmetic, DType input, std::span<const double> a, std::span<const double> b,
            float c) {
  const std::size_t length = arithmetic == Arithmetic::hopper ? 16 : 8;
  for (std::size_t k = 0; k < a.size(); k += length) {
    const std::size_t count = std::min(length, a.size() - k);
    c = block(arithmetic, input, a.subspan(k, count), b.subspan(k, count), c);
  }
  return c;
}

std::vector<double> row_values(const ConstMatrixView& view, std::int64_t row) {
  std::vector<double> values(view.cols);
  for (std::int64_t col = 0; col < view.cols; ++col) values[col] = element(view, row, col);
  return values;
}

std::int64_t leaf_length(std::int64_t k, std::int64_t split_k) {
  const std::int64_t even_share = k / split_k + (k % split_k != 0 ? 1 : 0);
  return (even_share + 15) / 16 * 16;
}

void ordered_gemm(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
                  const GemmOptions& options) {
  const auto alpha = static_cast<float>(options.alpha);
  const auto beta = static_cast<float>(options.beta);
  std::vector<std::vector<double>> rows(c.rows);
  for (std::int64_t i = 0; i < c.rows && alpha != 0; ++i) rows[i] = row_values(a, i);

  for (std::int64_t j = 0; j < c.cols; ++j) {
    const std::vector<double> column = alpha != 0 ? row_values(b.transposed(), j) : std::vector<double>();
    for (std::int64_t i = 0; i < c.rows; ++i) {
      const Dot dot{options.arithmetic.value_or(Arithmetic::hopper), a.dtype, rows[i], column,
                    static_cast<std::size_t>(leaf_length(a.cols, options.split_k))};
      float t = alpha != 0 ? alpha * dot.tree(0, options.split_k) : 0;
      if (beta != 0) t = std::fma(beta, static_cast<float>(element(c, i, j)), t);
      if (const auto& bias = options.bias) {
        t += static_cast<float>(element({bias->data, bias->dtype, 1, bias->size, 0, bias->stride}, 0, j));
      }
      const std::uint32_t bits = round_to(t, c.dtype);
      std::memcpy(static_cast<char*>(c.data) + offset_bytes(c, i, j), &bits, size_of(c.dtype));
    }
  }
}

}  // namespace repro::reference
