// The pieces of matrices that SIMD kernels take, and the kernels that move a line in and out.
#pragma once

#include <cstdint>

#include "kernels/arith/formats.hpp"
#include "kernels/batch.hpp"
#include "kernels/cpu/target.hpp"
#include "kernels/strided_matrix.hpp"

namespace repro::cpu {

inline constexpr int kCacheLine = 64;

// Packed rows and rows of sums are padded to a multiple of this, the widest tile of any target.
inline constexpr int kStripRows = 32;
// A packed depth is a multiple of this.
inline constexpr int kDepthUnit = 16;

// Some rows of an operand, over a range of k. Strides count bytes.
struct Slab {
  const char* data;
  DType dtype;
  int element_bytes;
  std::int64_t row_stride;
  std::int64_t k_stride;
  int rows;
  int depth;
};

// `count` elements. The stride counts bytes.
template <class Void>
struct Line {
  Void* data;
  DType dtype;
  std::int64_t stride;
  int count;
};

// `count` elements of a row, from `col` on.
template <class Void, class MatrixVoid>
Line<Void> line_of(const StridedMatrix<MatrixVoid>& matrix, std::int64_t row, std::int64_t col, int count) {
  const int size = size_of(matrix.dtype);
  return {moved_by(matrix.data, matrix.index(row, col) * size), matrix.dtype, matrix.col_stride * size,
          count};
}

// Between a line of any type and values of f32 or f64, which are padded to a multiple of kStripRows.
template <class Real>
struct LineKernels {
  // Fills the values up to `end`, with zeros after the line. For f64, the line must be f32 or f64.
  void (*widen)(const Line<const void>& line, int end, Real* values);
  // sum = fma(factor, element, sum)
  void (*add_multiple)(Real factor, const Line<const void>& line, Real* sums);
  // Rounds to nearest even, and gives a NaN the contract's bits.
  void (*store)(const Real* values, const Line<void>& line);
};

}  // namespace repro::cpu
