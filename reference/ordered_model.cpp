#include "reference/ordered_model.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "reference/formats.hpp"

namespace repro::reference {
namespace {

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

}  // namespace

float chain(Arithmetic arithmetic, DType input, std::span<const double> a, std::span<const double> b,
            float c) {
  const std::size_t length = arithmetic == Arithmetic::hopper ? 16 : 8;
  for (std::size_t k = 0; k < a.size(); k += length) {
    const std::size_t count = std::min(length, a.size() - k);
    c = block(arithmetic, input, a.subspan(k, count), b.subspan(k, count), c);
  }
  return c;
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
      set_element(c, i, j, round_to(t, c.dtype));
    }
  }
}

}  // namespace repro::reference
