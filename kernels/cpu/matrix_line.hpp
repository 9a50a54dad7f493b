#pragma once

#include "kernels/batch.hpp"
#include "kernels/cpu/slab.hpp"
#include "kernels/problem.hpp"
#include "kernels/strided_matrix.hpp"

namespace repro::cpu {

// `count` elements of a row, from `col` on.
template <class Void, class MatrixVoid>
Line<Void> line_of(const StridedMatrix<MatrixVoid>& matrix, std::int64_t row, std::int64_t col, int count) {
  const int size = size_of(matrix.dtype);
  return {moved_by(matrix.data, matrix.index(row, col) * size), matrix.dtype, matrix.col_stride * size,
          count};
}

// The first `rows` rows, from `k` on.
inline Slab slab_of(const Operand& operand, int rows, std::int64_t k, int depth) {
  const int size = size_of(operand.dtype);
  return {static_cast<const char*>(operand.data) + k * operand.k_stride * size,
          operand.dtype,
          size,
          operand.row_stride * size,
          operand.k_stride * size,
          rows,
          depth};
}

// The type of the lines that exact kernels lay out. f32 holds every type but f64.
inline DType laid_out_type(const Operand& operand) {
  return operand.dtype == DType::f64 ? DType::f64 : DType::f32;
}

inline bool lies_ready(const Operand& operand) {
  return operand.dtype == laid_out_type(operand) && operand.k_stride == 1;
}

}  // namespace repro::cpu
