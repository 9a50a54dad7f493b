#pragma once

#include "kernels/batch.hpp"
#include "kernels/cpu/slab.hpp"
#include "kernels/strided_matrix.hpp"

namespace repro::cpu {

// `count` elements of a row, from `col` on.
template <class Void, class MatrixVoid>
Line<Void> line_of(const StridedMatrix<MatrixVoid>& matrix, std::int64_t row, std::int64_t col, int count) {
  const int size = size_of(matrix.dtype);
  return {moved_by(matrix.data, matrix.index(row, col) * size), matrix.dtype, matrix.col_stride * size,
          count};
}

}  // namespace repro::cpu
