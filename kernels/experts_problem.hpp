// A validated `combine_experts`.
#pragma once

#include <cmath>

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

  // Combines the first `count` of kColumns elements of a token's row, which lie `step` apart from `col` on.
  template <int kColumns>
  REPRO_HOST_DEVICE void combine(std::int64_t token, std::int64_t col, int step, int count) const {
    float sums[kColumns] = {};
    for (std::int64_t slot = 0; slot < slots; ++slot) {
      const std::int64_t row = static_cast<const std::int32_t*>(rows.data)[rows.index(token, slot)];
      if (row < 0 || row >= output_rows) continue;
      const float weight = arith::load_element(weights.data, weights.dtype, weights.index(token, slot));
      for (int i = 0; i < kColumns; ++i) {
        const std::int64_t index = outputs.index(row, col + (i < count ? i : 0) * step);
        sums[i] = std::fma(weight, arith::load_element(outputs.data, outputs.dtype, index), sums[i]);
      }
    }
    for (int i = 0; i < kColumns; ++i) {
      if (i < count) arith::store_element(out.data, out.dtype, out.index(token, col + i * step), sums[i]);
    }
  }
};

}  // namespace repro
