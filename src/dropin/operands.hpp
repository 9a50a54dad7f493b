// BLAS's arguments as views, for both drop-in libraries.
#pragma once

#include <cstdint>

#include "repro/detail/term.hpp"
#include "repro/options.hpp"

namespace repro::dropin {

struct Array {
  const void* data;
  DType dtype;
  std::int64_t step;  // a matrix's leading dimension, or a vector's increment

  [[nodiscard]] MatrixView matrix(std::int64_t rows, std::int64_t cols, bool by_rows) const {
    return {const_cast<void*>(data), dtype, rows, cols, by_rows ? step : 1, by_rows ? 1 : step};
  }

  // Whether the leading dimension suits that matrix. OpenBLAS lets it be 0 where the lines are empty.
  [[nodiscard]] bool holds(std::int64_t rows, std::int64_t cols, bool by_rows) const {
    return step >= (by_rows ? cols : rows);
  }

  // With a negative increment, `data` is still the lowest address, which is the last element's.
  [[nodiscard]] VectorView vector(std::int64_t size) const {
    if (size <= 0) return {nullptr, dtype, 0, 1};
    // Unsigned, so that absurd sizes wrap here and are refused by the library.
    const std::uint64_t back = step < 0 && data != nullptr ? static_cast<std::uint64_t>(size - 1) * step : 0;
    return {static_cast<char*>(const_cast<void*>(data)) - back * size_of(dtype), dtype, size, step};
  }
};

template <class Void>
BasicMatrixView<Void> block(const BasicMatrixView<Void>& matrix, std::int64_t row, std::int64_t col,
                            std::int64_t rows, std::int64_t cols) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
  const std::int64_t offset = (row * matrix.row_stride + col * matrix.col_stride) * size_of(matrix.dtype);
  return {static_cast<Byte*>(matrix.data) + offset,
          matrix.dtype,
          rows,
          cols,
          matrix.row_stride,
          matrix.col_stride};
}

inline MatrixView as_column(const VectorView& vector) {
  return {vector.data, vector.dtype, vector.size, 1, vector.stride, 1};
}

// These read bits, because a caller's denormals-are-zero setting would fool a conversion or comparison.
template <class T>
double widened(T value) {
  return detail::value_of<double>(detail::term_of(value));
}

REPRO_HOST_DEVICE bool is_zero(double value) { return detail::term_of(value).is_zero(); }

// BLAS does not touch an output that it would only multiply by 1, so -0 and a NaN's bits stay.
REPRO_HOST_DEVICE bool changes_nothing(double alpha, std::int64_t k, double beta) {
  return beta == 1 && (k == 0 || is_zero(alpha));
}

}  // namespace repro::dropin
