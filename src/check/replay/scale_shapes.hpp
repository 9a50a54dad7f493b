// What the shape of a tensor of scale factors says about them.
#pragma once

#include <vector>

#include "repro/options.hpp"

namespace repro::check {

// One way to store the factors of an operand.
struct ScaleShape {
  std::vector<std::int64_t> shape;
  Scaling kind;
  std::int64_t rows;
  std::int64_t cols;
  bool per_matrix;  // else all of the operand's matrices share them

  [[nodiscard]] Scale scale(const void* data, DType dtype) const {
    return {kind, row_major(data, dtype, rows, cols), per_matrix ? rows * cols : 0};
  }
  [[nodiscard]] bool gives_bits_of(const ScaleShape& other) const {
    return (kind > Scaling::row) == (other.kind > Scaling::row) && per_matrix == other.per_matrix;
  }
};

// For an operand of shape [lines, K] or [matrices, lines, K]. Where two have one shape, the likelier is
// first.
std::vector<ScaleShape> scale_shapes(const std::vector<std::int64_t>& operand);

}  // namespace repro::check
