// A validated operation on rows, as the kernels take it.
#pragma once

#include <cstdlib>

#include "kernels/arith/formats.hpp"
#include "repro/rows.hpp"

namespace repro {

enum class RowOperation : std::uint8_t {
  mean,
  argmax,
  rms_norm,
  layer_norm,
  softmax,
  log_softmax,
  logsumexp,
  activate,
  // Those of statistics.hpp, which have GPU kernels of their own.
  prefix_sum,
  variance,
  l1_norm,
  l2_norm,
  max_norm
};

constexpr bool is_statistic(RowOperation operation) { return operation >= RowOperation::prefix_sum; }

struct RowPlace {
  std::int64_t matrix = 0;
  std::int64_t row = 0;
};

// Strides count elements. `data` is null for an argument that was not given.
template <class Void>
struct StridedRows {
  Void* data = nullptr;
  DType dtype = DType::f32;
  std::int64_t matrix_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 1;

  [[nodiscard]] REPRO_HOST_DEVICE bool exists() const { return data != nullptr; }
  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t index(const RowPlace& place, std::int64_t col) const {
    return place.matrix * matrix_stride + place.row * row_stride + col * col_stride;
  }
};

// One number for each row, if it is wanted.
struct RowResults {
  void* data = nullptr;
  DType dtype = DType::f32;
  std::int64_t stride = 0;

  REPRO_HOST_DEVICE void store(std::int64_t row, double value) const {
    if (data != nullptr) arith::store_bits(data, dtype, row * stride, arith::round_to_bits(value, dtype));
  }
};

struct RowsProblem {
  RowOperation operation = RowOperation::mean;
  Activation activation = Activation::sigmoid;
  bool works_in_f64 = false;
  bool zero_masked_rows = false;
  bool rounds_before_weight = false;
  double epsilon = 0;
  std::int64_t rows = 0;  // of all the matrices
  std::int64_t matrix_rows = 0;
  std::int64_t length = 0;
  StridedRows<const void> x, residual, weight, bias;
  StridedRows<void> out, sum;
  RowResults results;  // the mean, or logsumexp
  RowResults rstd;
  // A variance or vector norm is a row's total divided by `divisor`, or the root of that.
  RowResults spread;
  double divisor = 1;
  bool takes_root = false;
  std::int64_t* indices = nullptr;

  [[nodiscard]] REPRO_HOST_DEVICE RowPlace place_of(std::int64_t row) const {
    if (row < matrix_rows) return {0, row};
    const std::int64_t matrix = row / matrix_rows;
    return {matrix, row - matrix * matrix_rows};
  }

  // Whether neighbouring rows lie closer in memory than a row's neighbouring elements.
  [[nodiscard]] bool rows_interleave() const {
    return matrix_rows > 1 && x.row_stride != 0 && std::abs(x.row_stride) < std::abs(x.col_stride);
  }

  // Calls `visit` with each argument that has an element for each column.
  template <class Problem, class Visit>
  static void for_each_operand(Problem& problem, const Visit& visit) {
    for (auto* input : {&problem.x, &problem.residual, &problem.weight, &problem.bias}) {
      if (input->exists()) visit(*input);
    }
    for (auto* output : {&problem.out, &problem.sum}) {
      if (output->exists()) visit(*output);
    }
  }
};

}  // namespace repro
