// Validated calls of include/repro/elementwise.hpp. Strides count elements.
#pragma once

#include "kernels/elementwise/math/boundaries.hpp"
#include "kernels/elementwise/math/formula.hpp"
#include "kernels/indices.hpp"
#include "kernels/strided_matrix.hpp"

namespace repro {

struct ElementwiseProblem {
  // The places of the operands.
  static constexpr int kOut = 0, kX = 1, kY = 2, kOperands = 3;

  struct Operand {
    const void* data = nullptr;  // null for a number, or an absent y
    DType dtype = DType::f32;
    double number = 0;
  };
  struct Axis {
    std::int64_t size = 1;
    std::int64_t strides[kOperands] = {};
  };

  [[nodiscard]] std::int64_t elements() const {
    std::int64_t count = 1;
    for (int i = 0; i < axis_count; ++i) count *= axes[i].size;
    return count;
  }

  // For results that are first found in f32. Arithmetic rounds correctly there, so only a boundary itself is
  // in doubt.
  [[nodiscard]] elementwise::Boundaries<float> boundaries_in_f32() const {
    const DType out = operands[kOut].dtype;
    return elementwise::Boundaries<float>::of(arith::is_half(out) ? out : DType::bf16,
                                              is_arithmetic(formula) ? 0 : elementwise::kF32EstimateMargin);
  }

  elementwise::Formula formula = elementwise::Formula::copy;
  Activation activation = Activation::silu;
  bool in_f64 = false;
  // Whether arithmetic in f32, rounded again into a 16-bit output, might differ from the true value rounded.
  bool may_round_twice = false;
  Operand operands[kOperands];
  // The innermost first. Those that all operands step through evenly are merged.
  int axis_count = 1;
  Axis axes[kMaxDimensions];
};

// Of a type from f16 to f64.
REPRO_HOST_DEVICE double load_as_f64(const void* data, DType dtype, std::int64_t index) {
  if (dtype == DType::f64) return static_cast<const double*>(data)[index];
  if (dtype == DType::f32) return static_cast<const float*>(data)[index];
  return arith::widen(static_cast<const std::uint16_t*>(data)[index], dtype);
}

struct RopeProblem {
  static constexpr int kMaxPairs = 1024;

  template <class Void>
  struct Heads {
    [[nodiscard]] REPRO_HOST_DEVICE std::int64_t start(std::int64_t sequence, std::int64_t token,
                                                       std::int64_t head) const {
      return sequence * batch_stride + token * token_stride + head * head_stride;
    }

    Void* data = nullptr;
    std::int64_t batch_stride = 0;
    std::int64_t token_stride = 0;
    std::int64_t head_stride = 0;
    std::int64_t element_stride = 1;
  };

  // The token's position, which is also its row of the tables.
  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t position_of(std::int64_t sequence, std::int64_t token) const {
    const std::int64_t place = shares_positions ? token : sequence * tokens + token;
    return positions.data != nullptr ? load_index(positions, place) : place;
  }

  std::int64_t batch = 0;
  std::int64_t tokens = 0;
  std::int64_t heads = 0;
  std::int64_t width = 0;
  std::int64_t pairs = 0;
  DType dtype = DType::f32;
  DType step_type = DType::f32;  // that cosines, sines and products are rounded into
  Pairing pairing = Pairing::halves;
  bool shares_positions = false;  // among the sequences
  bool has_tables = false;
  float scale = 1;
  Heads<const void> x;
  Heads<void> out;
  ConstIndexView positions;
  ConstVectorView frequencies;
  std::int64_t table_rows = 0;
  StridedMatrix<const void> cos;
  StridedMatrix<const void> sin;
};

struct GatherProblem {
  [[nodiscard]] REPRO_HOST_DEVICE bool has_row(std::int64_t row) const {
    return row >= 0 && row < table_rows;
  }

  std::int64_t table_rows = 0;
  std::int64_t width = 0;
  bool zero_outside = false;
  StridedMatrix<const void> table;
  ConstIndexView indices;
  StridedMatrix<void> out;
};

}  // namespace repro
