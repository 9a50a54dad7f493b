#include "reference/ordered_model.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "reference/formats.hpp"

namespace repro::reference {
namespace {

constexpr std::size_t kPartLength = 128;

bool is_8_bit_float(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }

// L, F, P and FLOOR of the table.
struct BlockRule {
  std::size_t length;
  int term_bits;
  int sum_bits;
  int floor;
};

BlockRule rule_of(Arithmetic arithmetic, DType input) {
  if (is_8_bit_float(input)) return {32, 13, 13, -133};
  if (arithmetic == Arithmetic::hopper) return {input == DType::f32 ? 8U : 16U, 25, 23, -133};
  return {input == DType::f32 ? 4U : 8U, 24, 23, -132};
}

float block(const BlockRule& rule, Inputs inputs, std::span<const double> a, std::span<const double> b,
            float c) {
  double ieee_sum = c;
  for (std::size_t k = 0; k < a.size(); ++k) ieee_sum += a[k] * b[k];
  if (!std::isfinite(ieee_sum)) return static_cast<float>(ieee_sum);

  int exponent = rule.floor;
  if (c != 0) exponent = std::max(exponent, exponent_in(DType::f32, c));
  for (std::size_t k = 0; k < a.size(); ++k) {
    if (a[k] != 0 && b[k] != 0) {
      exponent = std::max(exponent, exponent_in(inputs.a, a[k]) + exponent_in(inputs.b, b[k]));
    }
  }
  // Every value here has fewer than 53 significant bits, so the doubles are exact.
  const double unit = std::ldexp(1.0, exponent - rule.term_bits);
  double sum = std::trunc(c / unit) * unit;
  for (std::size_t k = 0; k < a.size(); ++k) sum += std::trunc(a[k] * b[k] / unit) * unit;
  if (sum == 0) return 0;

  const double last_place = std::ldexp(1.0, exponent_in(DType::f32, sum) - rule.sum_bits);
  sum = std::trunc(sum / last_place) * last_place;
  if (sum == 0) return 0;
  if (std::abs(sum) >= std::ldexp(1.0, 128)) return sum > 0 ? INFINITY : -INFINITY;
  return static_cast<float>(sum);
}

// The factor that covers element k of a line.
float factor_of(const std::optional<Scale>& scale, std::int64_t line, std::size_t k) {
  if (!scale) return 1;
  const auto at = [&](std::int64_t row, std::size_t col) {
    return static_cast<float>(element(scale->factors, row, static_cast<std::int64_t>(col)));
  };
  switch (scale->kind) {
    case Scaling::tensor: return at(0, 0);
    case Scaling::row: return at(line, 0);
    case Scaling::block_1x128: return at(line, k / 128);
    case Scaling::block_128x128: break;
  }
  return at(line / 128, k / 128);
}

bool varies_along_k(const std::optional<Scale>& scale) {
  return scale && (scale->kind == Scaling::block_1x128 || scale->kind == Scaling::block_128x128);
}

// One element of c. Real is the accumulator's type.
template <class Real>
struct Dot {
  const GemmOptions& options;
  Arithmetic arithmetic;
  Inputs inputs;
  std::int64_t row;
  std::int64_t col;
  std::span<const double> a;
  std::span<const double> b;

  [[nodiscard]] bool has_block_scales() const {
    return varies_along_k(options.scale_a) || varies_along_k(options.scale_b);
  }

  [[nodiscard]] float scale(std::size_t k) const {
    return factor_of(options.scale_a, row, k) * factor_of(options.scale_b, col, k);
  }

  [[nodiscard]] std::int64_t integer_sum() const {
    std::int64_t sum = 0;
    for (std::size_t k = 0; k < a.size(); ++k) sum += static_cast<std::int64_t>(a[k] * b[k]);
    return sum;
  }

  [[nodiscard]] Real run(std::size_t begin, std::size_t end) const {
    const auto blocks = [&](std::size_t first, std::size_t count) {
      return chain(arithmetic, inputs, a.subspan(first, count), b.subspan(first, count), 0);
    };
    Real total = 0;
    if (arithmetic == Arithmetic::ieee) {
      for (std::size_t k = begin; k < end; ++k) {
        total = std::fma(static_cast<Real>(a[k]), static_cast<Real>(b[k]), total);
      }
    } else if (is_8_bit_float(inputs.a)) {
      for (std::size_t k = begin; k < end; k += kPartLength) {
        const Real part = blocks(k, std::min(kPartLength, end - k));
        total = has_block_scales() ? std::fma(Real{scale(k)}, part, total) : total + part;
      }
    } else {
      total = blocks(begin, end - begin);
    }
    return total == 0 ? 0 : total;
  }

  [[nodiscard]] Real leaf(std::size_t begin, std::size_t end) const {
    std::vector<Real> sums;
    for (std::size_t k = begin; k < end; k += kRunLength)
      sums.push_back(run(k, std::min(k + kRunLength, end)));
    while (sums.size() > 1) {
      if (sums.size() % 2 != 0) sums.push_back(0);
      for (std::size_t i = 0; i < sums.size() / 2; ++i) sums[i] = sums[2 * i] + sums[2 * i + 1];
      sums.resize(sums.size() / 2);
    }
    return sums.front();
  }

  [[nodiscard]] Real tree(std::size_t first_leaf, std::size_t leaves) const {
    const auto length = static_cast<std::size_t>(leaf_length(std::ssize(a), options.split_k, inputs));
    if (a.empty() || first_leaf > (a.size() - 1) / length) return 0;
    if (leaves > 1) return tree(first_leaf, leaves / 2) + tree(first_leaf + leaves / 2, leaves / 2);
    return leaf(first_leaf * length, std::min((first_leaf + 1) * length, a.size()));
  }

  [[nodiscard]] Real scaled_sum() const {
    const Real sum =
        arithmetic == Arithmetic::integer ? static_cast<Real>(integer_sum()) : tree(0, options.split_k);
    return has_block_scales() ? sum : sum * scale(0);
  }
};

template <class Real>
void finish_in(Real sum, const MatrixView& c, std::int64_t row, std::int64_t col,
               const GemmOptions& options) {
  const auto alpha = static_cast<Real>(options.alpha);
  const auto beta = static_cast<Real>(options.beta);
  Real t = alpha != 0 ? alpha * sum : 0;
  if (beta != 0) t = std::fma(beta, static_cast<Real>(element(c, row, col)), t);
  if (const auto& bias = options.bias) {
    t += static_cast<Real>(element({bias->data, bias->dtype, 1, bias->size, 0, bias->stride}, 0, col));
  }
  set_element(c, row, col, round_to(t, c.dtype));
}

template <class Real>
void gemm_in(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
             const GemmOptions& options, std::int64_t first_row) {
  if (!options.arithmetic) throw std::invalid_argument("the model needs an arithmetic");
  const Arithmetic arithmetic = *options.arithmetic;
  const auto alpha = static_cast<Real>(options.alpha);
  std::vector<std::vector<double>> rows(c.rows);
  for (std::int64_t i = first_row; i < c.rows && alpha != 0; ++i) rows[i] = factors(arithmetic, a, i);

  for (std::int64_t j = 0; j < c.cols && first_row < c.rows; ++j) {
    const std::vector<double> column =
        alpha != 0 ? factors(arithmetic, b.transposed(), j) : std::vector<double>();
    for (std::int64_t i = first_row; i < c.rows; ++i) {
      const Dot<Real> dot{options, arithmetic, {a.dtype, b.dtype}, i, j, rows[i], column};
      if (c.dtype == DType::i32) {
        set_element(c, i, j, dot.integer_sum());
        continue;
      }
      finish_in<Real>(alpha != 0 ? dot.scaled_sum() : 0, c, i, j, options);
    }
  }
}

}  // namespace

std::vector<double> factors(Arithmetic arithmetic, const ConstMatrixView& view, std::int64_t row) {
  if (view.dtype != DType::f32 || arithmetic == Arithmetic::ieee) return row_values(view, row);
  std::vector<double> values(view.cols);
  for (std::int64_t k = 0; k < view.cols; ++k) {
    values[k] = value_of(element_bits(view, row, k) >> 13 << 13, DType::f32);
  }
  return values;
}

float chain(Arithmetic arithmetic, Inputs inputs, std::span<const double> a, std::span<const double> b,
            float c) {
  if (arithmetic == Arithmetic::hopper_f16 || arithmetic == Arithmetic::ampere_f16) {
    inputs = {DType::f16, DType::f16};
    arithmetic = arithmetic == Arithmetic::hopper_f16 ? Arithmetic::hopper : Arithmetic::ampere;
  }
  const BlockRule rule = rule_of(arithmetic, inputs.a);
  for (std::size_t k = 0; k < a.size(); k += rule.length) {
    const std::size_t count = std::min(rule.length, a.size() - k);
    c = block(rule, inputs, a.subspan(k, count), b.subspan(k, count), c);
  }
  return c;
}

std::int64_t leaf_length(std::int64_t k, std::int64_t split_k, Inputs inputs) {
  const std::int64_t even_share = k / split_k + (k % split_k != 0 ? 1 : 0);
  const std::int64_t unit =
      is_8_bit_float(inputs.a) ? 128 : 32 / std::min(size_of(inputs.a), size_of(inputs.b));
  return (even_share + unit - 1) / unit * unit;
}

void finish_output(float sum, const MatrixView& c, std::int64_t row, std::int64_t col,
                   const GemmOptions& options) {
  finish_in(sum, c, row, col, options);
}

void ordered_gemm(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
                  const GemmOptions& options, std::int64_t first_row) {
  (a.dtype == DType::f64 ? gemm_in<double> : gemm_in<float>)(a, b, c, options, first_row);
}

void combine_experts(const ConstMatrixView& outputs, const ConstMatrixView& rows,
                     const ConstMatrixView& weights, const MatrixView& out) {
  for (std::int64_t token = 0; token < out.rows; ++token) {
    for (std::int64_t col = 0; col < out.cols; ++col) {
      float sum = 0;
      for (std::int64_t slot = 0; slot < rows.cols; ++slot) {
        const auto row = static_cast<std::int64_t>(element(rows, token, slot));
        if (row < 0 || row >= outputs.rows) continue;
        sum = std::fma(static_cast<float>(element(weights, token, slot)),
                       static_cast<float>(element(outputs, row, col)), sum);
      }
      set_element(out, token, col, round_to(sum, out.dtype));
    }
  }
}

}  // namespace repro::reference
