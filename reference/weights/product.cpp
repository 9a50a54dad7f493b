#include "reference/weights/product.hpp"

#include <algorithm>
#include <cmath>

#include "reference/error_bound.hpp"
#include "reference/formats.hpp"
#include "reference/ordered_model.hpp"
#include "reference/ordered_tree.hpp"

namespace repro::reference {
namespace {

constexpr std::int64_t kGgufPart = 256;

struct ActivationBlock {
  float greatest = 0;
  float unit = 0;
  std::vector<int> codes;
};

std::vector<ActivationBlock> activation_blocks(WeightFormat format, std::span<const double> x) {
  const int length = gguf_shape(format).weights;
  std::vector<ActivationBlock> blocks(x.size() / length);
  for (ActivationBlock& block : blocks) {
    const std::span values = x.first(length);
    x = x.subspan(length);
    for (const double value : values)
      block.greatest = std::max(block.greatest, std::abs(static_cast<float>(value)));
    const bool is_finite = std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
    block.unit = is_finite ? block.greatest / 127 : NAN;
    for (const double value : values) {
      const float nearest = block.unit > 0 ? std::nearbyint(static_cast<float>(value) / block.unit) : 0;
      block.codes.push_back(static_cast<int>(std::clamp(nearest, -127.0F, 127.0F)));
    }
  }
  return blocks;
}

std::int64_t gguf_leaf_length(std::int64_t k, std::int64_t split_k) {
  return ((k - 1) / split_k / kGgufPart + 1) * kGgufPart;
}

// The sums of 256 k, in order.
std::vector<float> gguf_parts(const std::vector<ActivationBlock>& x, const std::vector<GgufBlock>& row) {
  std::vector<float> parts;
  for (std::size_t index = 0; index < row.size(); ++index) {
    const GgufBlock& block = row[index];
    const auto& [greatest, unit, codes] = x[index];
    int dot = 0;
    int minimums = 0;
    for (std::size_t i = 0; i < codes.size(); ++i) dot += block.factors[i] * block.codes[i] * codes[i];
    for (std::size_t i = 0; i < block.minimums.size(); ++i) minimums += block.minimums[i] * codes[i];

    if (index * codes.size() % kGgufPart == 0) parts.push_back(0);
    float& part = parts.back();
    if (codes.size() == 32) {
      part = std::fma(block.d * unit, static_cast<float>(dot), part);
    } else if (block.minimums.empty()) {
      part = unit * (block.d * static_cast<float>(dot));
    } else {
      part = unit * std::fma(block.d, static_cast<float>(dot), -(block.dmin * static_cast<float>(minimums)));
    }
  }
  return parts;
}

double f32_tree(const std::vector<double>& terms) {
  return value_of(ordered_sum(terms, DType::f32, DType::f32), DType::f32);
}

float sum_of_parts(const std::vector<float>& parts, std::int64_t parts_in_leaf) {
  constexpr std::int64_t kPartsInRun = kRunLength / kGgufPart;
  std::vector<double> leaves;
  for (std::int64_t leaf = 0; leaf < std::ssize(parts); leaf += parts_in_leaf) {
    const std::int64_t end = std::min<std::int64_t>(leaf + parts_in_leaf, std::ssize(parts));
    std::vector<double> runs;
    for (std::int64_t run = leaf; run < end; run += kPartsInRun) {
      float sum = 0;
      for (std::int64_t part = run; part < std::min(run + kPartsInRun, end); ++part) sum += parts[part];
      runs.push_back(sum);
    }
    leaves.push_back(f32_tree(runs));
  }
  return static_cast<float>(f32_tree(leaves));
}

void gguf_gemm(const ConstMatrixView& a, const QuantisedWeights& weights, std::int64_t matrix,
               const MatrixView& c, const GemmOptions& options) {
  std::vector<std::vector<ActivationBlock>> rows(a.rows);
  for (std::int64_t i = 0; i < a.rows; ++i) rows[i] = activation_blocks(weights.format, row_values(a, i));
  const std::int64_t parts_in_leaf = gguf_leaf_length(a.cols, options.split_k) / kGgufPart;
  for (std::int64_t j = 0; j < c.cols; ++j) {
    const std::vector<GgufBlock> blocks = gguf_blocks(weights, matrix * weights.rows + j);
    for (std::int64_t i = 0; i < c.rows; ++i)
      finish_output(sum_of_parts(gguf_parts(rows[i], blocks), parts_in_leaf), c, i, j, options);
  }
}

// The sum of W_k times the magnitude that `of_activation` gives for its block and its code.
double gguf_total(std::span<const double> x, const QuantisedWeights& weights, std::int64_t row,
                  const auto& of_activation) {
  const std::vector<ActivationBlock> activations = activation_blocks(weights.format, x);
  const std::vector<GgufBlock> blocks = gguf_blocks(weights, row);
  double total = 0;
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    const GgufBlock& block = blocks[index];
    for (std::size_t i = 0; i < block.codes.size(); ++i) {
      double size = std::abs(double{block.d} * block.factors[i] * block.codes[i]);
      if (!block.minimums.empty()) size += std::abs(double{block.dmin} * block.minimums[i]);
      total += size * of_activation(activations[index], activations[index].codes[i]);
    }
  }
  return total;
}

}  // namespace

void weights_gemm(const ConstMatrixView& a, const QuantisedWeights& weights, std::int64_t matrix,
                  const MatrixView& c, const GemmOptions& options) {
  if (is_gguf(weights.format)) return gguf_gemm(a, weights, matrix, c, options);
  std::vector<std::uint16_t> decoded;
  for (std::int64_t row = 0; row < weights.rows; ++row) {
    for (const std::uint64_t bits : decoded_row(weights, matrix * weights.rows + row, a.dtype))
      decoded.push_back(bits);
  }
  ordered_gemm(a, row_major(decoded.data(), a.dtype, weights.rows, weights.cols).transposed(), c, options);
}

std::vector<double> quantised_activations(WeightFormat format, std::span<const double> x) {
  std::vector<double> values;
  for (const ActivationBlock& block : activation_blocks(format, x)) {
    for (const int code : block.codes) values.push_back(double{block.unit} * code);
  }
  return values;
}

double weights_error_bound(std::span<const double> x, DType input, const QuantisedWeights& weights,
                           std::int64_t row, const GemmOptions& options) {
  if (is_gguf(weights.format))
    return gguf_total(x, weights, row, [](const auto& block, int /*code*/) { return block.greatest; }) / 252;

  const double relative = (input == DType::bf16 ? 0x1p-8 : 0x1p-11) + 0x1p-22;
  const double least = value_of(1, input);
  const std::vector<double> truth = true_row(weights, row);
  const std::vector<std::uint64_t> bits = decoded_row(weights, row, input);
  std::vector<double> decoded(x.size());
  double of_decoding = 0;
  for (std::size_t k = 0; k < x.size(); ++k) {
    decoded[k] = value_of(bits[k], input);
    of_decoding += std::abs(x[k]) * (relative * std::abs(truth[k]) + least);
  }
  return of_decoding + dot_error_bound(*options.arithmetic, input, x, decoded, options.split_k);
}

double gguf_rounding_bound(std::span<const double> x, const QuantisedWeights& weights, std::int64_t row,
                           std::int64_t split_k) {
  const auto leaf = static_cast<double>(gguf_leaf_length(std::ssize(x), split_k));
  const double run = std::min<double>(leaf, kRunLength);
  const double growth =
      (9 + run / kGgufPart + std::log2(split_k) + std::ceil(std::log2(leaf / run))) * 0x1p-24;
  const auto magnitude = [](const ActivationBlock& block, int code) {
    return double{block.unit} * std::abs(code);
  };
  return growth / (1 - growth) * gguf_total(x, weights, row, magnitude);
}

}  // namespace repro::reference
