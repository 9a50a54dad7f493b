#include "reference/weights/checkpoint.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "reference/exact_mpfr.hpp"
#include "reference/formats.hpp"

namespace repro::reference {
namespace {

constexpr std::array kE2m1Magnitudes{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};

float e2m1_value(int code) { return code < 8 ? kE2m1Magnitudes.at(code) : -kE2m1Magnitudes.at(code - 8); }

ConstMatrixView matrix_of_batch(const ConstMatrixBatch& batch, std::int64_t matrix) {
  ConstMatrixView view = batch.first;
  view.data = static_cast<const char*>(view.data) + matrix * batch.stride * size_of(view.dtype);
  return view;
}

int twos_complement(int bits, int width) { return bits >= 1 << (width - 1) ? bits - (1 << width) : bits; }

int nibble_of(std::uint8_t byte, int half) { return half == 0 ? byte % 16 : byte / 16; }

float f16_at(const std::uint8_t* bytes) {
  return static_cast<float>(value_of(bytes[0] + 256 * bytes[1], DType::f16));
}

GgufBlock block_of_32(WeightFormat format, const std::uint8_t* bytes) {
  const bool is_mxfp4 = format == WeightFormat::gguf_mxfp4;
  GgufBlock block{is_mxfp4 ? std::ldexp(1.0F, bytes[0] - 128) : f16_at(bytes),
                  0,
                  std::vector<int>(32),
                  std::vector(32, 1),
                  {}};
  const std::uint8_t* nibbles = bytes + gguf_shape(format).bytes - 16;
  for (int i = 0; i < 32; ++i) {
    const int low = nibble_of(nibbles[i % 16], i / 16);
    switch (format) {
      case WeightFormat::q8_0: block.codes[i] = twos_complement(bytes[2 + i], 8); break;
      case WeightFormat::q4_0: block.codes[i] = low - 8; break;
      case WeightFormat::q5_0: block.codes[i] = low + 16 * (bytes[2 + i / 8] >> i % 8 & 1) - 16; break;
      default: block.codes[i] = static_cast<int>(2 * e2m1_value(low));
    }
  }
  return block;
}

// Q4_K or Q5_K.
GgufBlock block_with_minimums(bool has_fifth_bits, const std::uint8_t* bytes) {
  GgufBlock block{f16_at(bytes), f16_at(bytes + 2), std::vector<int>(256), std::vector<int>(256),
                  std::vector<int>(256)};
  const std::uint8_t* six = bytes + 4;
  const std::uint8_t* fifths = bytes + 16;
  const std::uint8_t* nibbles = bytes + (has_fifth_bits ? 48 : 16);
  for (int i = 0; i < 256; ++i) {
    const int sub = i / 32;
    const int fifth = has_fifth_bits ? fifths[i % 32] >> sub & 1 : 0;
    block.codes[i] = nibble_of(nibbles[sub / 2 * 32 + i % 32], sub % 2) + 16 * fifth;
    block.factors[i] = sub < 4 ? six[sub] % 64 : six[sub + 4] % 16 + six[sub - 4] / 64 * 16;
    block.minimums[i] = sub < 4 ? six[sub + 4] % 64 : six[sub + 4] / 16 + six[sub] / 64 * 16;
  }
  return block;
}

GgufBlock block_of_q6_k(const std::uint8_t* bytes) {
  GgufBlock block{f16_at(bytes + 208), 0, std::vector<int>(256), std::vector<int>(256), {}};
  for (int i = 0; i < 256; ++i) {
    const int half = i / 128;
    const int low = nibble_of(bytes[64 * half + i % 64], i % 128 / 64);
    const int high = bytes[128 + 32 * half + i % 32] >> i % 128 / 32 * 2 & 3;
    block.codes[i] = low + 16 * high - 32;
    block.factors[i] = twos_complement(bytes[192 + i / 16], 8);
  }
  return block;
}

// The bits of code (row, col), as they are stored.
int stored_code(const Codes& codes, int width, std::int64_t matrix, std::int64_t row, std::int64_t col) {
  constexpr std::array kAwqRows{0, 2, 4, 6, 1, 3, 5, 7};
  const ConstMatrixView view = matrix_of_batch(codes.elements, matrix);
  const int in_element = 8 * size_of(view.dtype) / width;
  const auto field = [&](std::int64_t down, std::int64_t across, std::int64_t place) {
    return static_cast<int>((element_bits(view, down, across) >> width * place) % (1U << width));
  };
  switch (codes.order) {
    case CodeOrder::along_rows: return field(row, col / in_element, col % in_element);
    case CodeOrder::along_cols: return field(row / in_element, col, row % in_element);
    case CodeOrder::awq: return field(row / 8, col, std::ranges::find(kAwqRows, row % 8) - kAwqRows.begin());
    case CodeOrder::one_each: break;
  }
  return field(row, col, 0);
}

// One row of the first five formats.
class ScaledRow {
 public:
  ScaledRow(const QuantisedWeights& weights, std::int64_t row)
      : weights_(weights), matrix_(row / weights.rows), row_(row % weights.rows) {}

  [[nodiscard]] std::uint64_t decoded(std::int64_t k, DType dtype) const {
    if (!weights_.offsets) return round_to(value(k) * scale<float>(k), dtype);
    const std::array<double, 2> terms{value(k) * scale<double>(k), offset(k)};
    const double sum = terms[0] + terms[1];
    const bool is_exact = sum - terms[0] == terms[1] && sum - terms[1] == terms[0];
    return is_exact || !std::isfinite(sum) ? round_to(sum, dtype) : exact_sum(terms, dtype);
  }

  [[nodiscard]] double true_value(std::int64_t k) const { return value(k) * scale<double>(k) + offset(k); }

 private:
  [[nodiscard]] std::int64_t group_of(std::int64_t k) const {
    if (weights_.format == WeightFormat::mxfp4) return k / 32;
    if (weights_.format == WeightFormat::nvfp4) return k / 16;
    return weights_.group == 0 ? 0 : k / weights_.group;
  }

  [[nodiscard]] double of_group(const ConstMatrixBatch& batch, std::int64_t k) const {
    return element(matrix_of_batch(batch, matrix_), row_ / weights_.rows_per_scale, group_of(k));
  }

  [[nodiscard]] double offset(std::int64_t k) const {
    return weights_.offsets ? of_group(*weights_.offsets, k) : 0;
  }

  template <class Real>
  [[nodiscard]] Real scale(std::int64_t k) const {
    const auto stored = static_cast<Real>(of_group(*weights_.scales, k));
    if (weights_.format == WeightFormat::mxfp4) {
      const int exponent = (static_cast<int>(stored) + 256) % 256;
      return exponent == 255 ? NAN : std::ldexp(Real{1}, exponent - 127);
    }
    if (!weights_.row_scales) return stored;
    const auto of_row = static_cast<Real>(element(matrix_of_batch(*weights_.row_scales, matrix_), row_, 0));
    return weights_.row_scales_divide ? stored / of_row : stored * of_row;
  }

  // What the scale multiplies.
  [[nodiscard]] float value(std::int64_t k) const {
    const WeightFormat format = weights_.format;
    const int width = format == WeightFormat::int8 || format == WeightFormat::fp8 ? 8 : 4;
    const int code = stored_code(weights_.codes, width, matrix_, row_, k);
    if (format == WeightFormat::fp8) return static_cast<float>(value_of(code, DType::e4m3));
    if (format == WeightFormat::mxfp4 || format == WeightFormat::nvfp4) return e2m1_value(code);

    const bool is_signed = weights_.codes.is_signed;
    int zero_point = is_signed ? 0 : 1 << (width - 1);
    if (weights_.zero_points) {
      zero_point = stored_code(*weights_.zero_points, width, matrix_, row_, group_of(k));
      if (weights_.zero_points_less_one) zero_point = (zero_point + 1) % (1 << width);
    }
    return static_cast<float>(is_signed ? twos_complement(code, width) - twos_complement(zero_point, width)
                                        : code - zero_point);
  }

  const QuantisedWeights& weights_;
  std::int64_t matrix_;
  std::int64_t row_;
};

template <class Real>
std::vector<Real> gguf_values(const QuantisedWeights& weights, std::int64_t row) {
  std::vector<Real> values;
  for (const GgufBlock& block : gguf_blocks(weights, row)) {
    for (std::size_t i = 0; i < block.codes.size(); ++i) {
      values.push_back(block.d * static_cast<Real>(block.factors[i]) * static_cast<Real>(block.codes[i]));
      if (!block.minimums.empty()) values.back() -= block.dmin * static_cast<Real>(block.minimums[i]);
    }
  }
  return values;
}

}  // namespace

bool is_gguf(WeightFormat format) { return gguf_shape(format).bytes != 0; }

GgufShape gguf_shape(WeightFormat format) {
  switch (format) {
    case WeightFormat::q8_0: return {32, 2 + 32};
    case WeightFormat::q4_0: return {32, 2 + 16};
    case WeightFormat::q5_0: return {32, 2 + 4 + 16};
    case WeightFormat::gguf_mxfp4: return {32, 1 + 16};
    case WeightFormat::q4_k: return {256, 4 + 12 + 128};
    case WeightFormat::q5_k: return {256, 4 + 12 + 32 + 128};
    case WeightFormat::q6_k: return {256, 128 + 64 + 16 + 2};
    default: return {0, 0};
  }
}

std::vector<GgufBlock> gguf_blocks(const QuantisedWeights& weights, std::int64_t row) {
  const GgufShape shape = gguf_shape(weights.format);
  const ConstMatrixView view = matrix_of_batch(weights.codes.elements, row / weights.rows);
  const auto* bytes = static_cast<const std::uint8_t*>(view.data) + row % weights.rows * view.row_stride;
  std::vector<GgufBlock> blocks;
  for (std::int64_t k = 0; k < weights.cols; k += shape.weights, bytes += shape.bytes) {
    blocks.push_back(shape.weights == 32 ? block_of_32(weights.format, bytes)
                     : weights.format == WeightFormat::q6_k
                         ? block_of_q6_k(bytes)
                         : block_with_minimums(weights.format == WeightFormat::q5_k, bytes));
  }
  return blocks;
}

std::vector<std::uint64_t> decoded_row(const QuantisedWeights& weights, std::int64_t row, DType dtype) {
  std::vector<std::uint64_t> bits(weights.cols);
  if (is_gguf(weights.format)) {
    std::ranges::transform(gguf_values<float>(weights, row), bits.begin(),
                           [&](float value) { return round_to(value, dtype); });
  } else {
    for (std::int64_t k = 0; k < weights.cols; ++k) bits[k] = ScaledRow(weights, row).decoded(k, dtype);
  }
  return bits;
}

std::vector<double> true_row(const QuantisedWeights& weights, std::int64_t row) {
  if (is_gguf(weights.format)) return gguf_values<double>(weights, row);
  std::vector<double> values(weights.cols);
  for (std::int64_t k = 0; k < weights.cols; ++k) values[k] = ScaledRow(weights, row).true_value(k);
  return values;
}

}  // namespace repro::reference
