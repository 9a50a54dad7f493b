// Views of the caller's memory. They own nothing.
//
// Strides count elements and may be negative or, for inputs, zero. `data` is the address of the first element
// (index 0), and needs only the element's own alignment.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "repro/dtype.hpp"

namespace repro {

/// Element (i, j) is at `data + i * row_stride + j * col_stride`. Void is `void` or `const void`.
template <class Void>
struct BasicMatrixView {
  Void* data = nullptr;
  DType dtype = DType::f32;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 1;

  /// The same memory, with rows and columns exchanged.
  [[nodiscard]] constexpr BasicMatrixView transposed() const {
    return {data, dtype, cols, rows, col_stride, row_stride};
  }

  /// A writable view is also a read-only one.
  template <std::same_as<const void> ConstVoid>
  constexpr operator BasicMatrixView<ConstVoid>() const {
    return {data, dtype, rows, cols, row_stride, col_stride};
  }
};

using MatrixView = BasicMatrixView<void>;
using ConstMatrixView = BasicMatrixView<const void>;

/// `count` matrices that differ from `first` only in their addresses.
template <class Void>
struct BasicMatrixBatch {
  std::int64_t count = 0;
  BasicMatrixView<Void> first;
  /// Matrix i is at `first.data + i * stride`.
  std::int64_t stride = 0;
  /// If this is set, matrix i is at `pointers[i]` instead. The array is in the context's kind of memory.
  Void* const* pointers = nullptr;

  /// The same memory, with each matrix's rows and columns exchanged.
  [[nodiscard]] constexpr BasicMatrixBatch transposed() const {
    return {count, first.transposed(), stride, pointers};
  }

  template <std::same_as<const void> ConstVoid>
  constexpr operator BasicMatrixBatch<ConstVoid>() const {
    return {count, first, stride, pointers};
  }
};

using MatrixBatch = BasicMatrixBatch<void>;
using ConstMatrixBatch = BasicMatrixBatch<const void>;

/// Element i is at `data + i * stride`.
template <class Void>
struct BasicVectorView {
  Void* data = nullptr;
  DType dtype = DType::f32;
  std::int64_t size = 0;
  std::int64_t stride = 1;

  template <std::same_as<const void> ConstVoid>
  constexpr operator BasicVectorView<ConstVoid>() const {
    return {data, dtype, size, stride};
  }
};

using VectorView = BasicVectorView<void>;
using ConstVectorView = BasicVectorView<const void>;

/// Where one result goes. A pointer to an element type converts to it.
struct ScalarView {
  template <class T>
  constexpr ScalarView(T* address) : data(address), dtype(dtype_of<T>()) {}
  constexpr ScalarView(void* address, DType type) : data(address), dtype(type) {}

  void* data;
  DType dtype;
};

/// The views that a `T*` makes: read-only if T is const.
template <class T>
using MatrixViewOf = std::conditional_t<std::is_const_v<T>, ConstMatrixView, MatrixView>;
template <class T>
using VectorViewOf = std::conditional_t<std::is_const_v<T>, ConstVectorView, VectorView>;

/// A matrix whose rows are contiguous and `row_stride` elements apart.
template <class T>
constexpr MatrixViewOf<T> row_major(T* data, std::int64_t rows, std::int64_t cols, std::int64_t row_stride) {
  return {data, dtype_of<T>(), rows, cols, row_stride, 1};
}

/// A dense row-major matrix.
template <class T>
constexpr MatrixViewOf<T> row_major(T* data, std::int64_t rows, std::int64_t cols) {
  return row_major(data, rows, cols, cols);
}

/// A dense row-major matrix whose type is known at run time.
template <class T>
constexpr MatrixViewOf<T> row_major(T* data, DType dtype, std::int64_t rows, std::int64_t cols) {
  return {data, dtype, rows, cols, cols, 1};
}

/// A matrix whose columns are contiguous and `col_stride` elements apart.
template <class T>
constexpr MatrixViewOf<T> col_major(T* data, std::int64_t rows, std::int64_t cols, std::int64_t col_stride) {
  return {data, dtype_of<T>(), rows, cols, 1, col_stride};
}

/// A dense column-major matrix.
template <class T>
constexpr MatrixViewOf<T> col_major(T* data, std::int64_t rows, std::int64_t cols) {
  return col_major(data, rows, cols, rows);
}

/// `count` matrices like `first`, whose starts are `stride` elements apart.
template <class Void>
constexpr BasicMatrixBatch<Void> strided_batch(const BasicMatrixView<Void>& first, std::int64_t count,
                                               std::int64_t stride) {
  return {count, first, stride};
}

/// A vector whose elements are `stride` apart.
template <class T>
constexpr VectorViewOf<T> vector_view(T* data, std::int64_t size, std::int64_t stride = 1) {
  return {data, dtype_of<T>(), size, stride};
}

}  // namespace repro
