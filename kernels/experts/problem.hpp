// A validated `combine_experts`.
#pragma once

#include "kernels/arith/formats.hpp"
#include "kernels/strided_matrix.hpp"

namespace repro {

struct ExpertsProblem {
  std::int64_t tokens = 0;
  std::int64_t slots = 0;
  std::int64_t width = 0;
  std::int64_t output_rows = 0;
  StridedMatrix<const void> outputs;
  StridedMatrix<const void> rows;
  StridedMatrix<const void> weights;
  StridedMatrix<void> out;

  [[nodiscard]] REPRO_HOST_DEVICE std::int32_t row_in_slot(std::int64_t token, std::int64_t slot) const {
    return static_cast<const std::int32_t*>(rows.data)[rows.index(token, slot)];
  }
  // A slot with any other row is skipped.
  [[nodiscard]] REPRO_HOST_DEVICE bool has_row(std::int64_t row) const {
    return row >= 0 && row < output_rows;
  }
  [[nodiscard]] REPRO_HOST_DEVICE float weight_of_slot(std::int64_t token, std::int64_t slot) const {
    return arith::load_element(weights.data, weights.dtype, weights.index(token, slot));
  }
};

}  // namespace repro
