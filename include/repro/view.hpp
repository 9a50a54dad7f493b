/// @file
/// Views of the caller's memory. They own nothing.
///
/// Strides count elements and may be negative or, for inputs, zero. `data` is the address of the first
/// element (index 0), and needs only the element's own alignment.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "repro/dtype.hpp"

namespace repro {

/// Element (i, j) is at `data + i * row_stride + j * col_stride`. Void is `void` or `const void`.
template <class Void>
struct BasicMatrixView {
  Void* data = nullptr;         ///< The address of element (0, 0).
  DType dtype = DType::f32;     ///< The type of the elements.
  std::int64_t rows = 0;        ///< How many rows there are.
  std::int64_t cols = 0;        ///< How many columns there are.
  std::int64_t row_stride = 0;  ///< Elements from one row to the next.
  std::int64_t col_stride = 1;  ///< Elements from one column to the next.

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

/// A matrix that a call may write.
using MatrixView = BasicMatrixView<void>;
/// A matrix that a call only reads.
using ConstMatrixView = BasicMatrixView<const void>;

/// `count` matrices that differ from `first` only in their addresses.
template <class Void>
struct BasicMatrixBatch {
  /// How many matrices there are.
  std::int64_t count = 0;
  /// The first matrix, which gives the type and layout of all.
  BasicMatrixView<Void> first;
  /// Matrix i is at `first.data + i * stride`.
  std::int64_t stride = 0;
  /// If this is set, matrix i is at `pointers[i]` instead. The array is in the context's kind of memory.
  Void* const* pointers = nullptr;

  /// The same memory, with each matrix's rows and columns exchanged.
  [[nodiscard]] constexpr BasicMatrixBatch transposed() const {
    return {count, first.transposed(), stride, pointers};
  }

  /// A writable batch is also a read-only one.
  template <std::same_as<const void> ConstVoid>
  constexpr operator BasicMatrixBatch<ConstVoid>() const {
    return {count, first, stride, pointers};
  }
};

/// Matrices that a call may write.
using MatrixBatch = BasicMatrixBatch<void>;
/// Matrices that a call only reads.
using ConstMatrixBatch = BasicMatrixBatch<const void>;

/// Element i is at `data + i * stride`.
template <class Void>
struct BasicVectorView {
  Void* data = nullptr;      ///< The address of element 0.
  DType dtype = DType::f32;  ///< The type of the elements.
  std::int64_t size = 0;     ///< How many elements there are.
  std::int64_t stride = 1;   ///< The distance between them, in elements.

  /// A writable view is also a read-only one.
  template <std::same_as<const void> ConstVoid>
  constexpr operator BasicVectorView<ConstVoid>() const {
    return {data, dtype, size, stride};
  }
};

/// A vector that a call may write.
using VectorView = BasicVectorView<void>;
/// A vector that a call only reads.
using ConstVectorView = BasicVectorView<const void>;

/// Where one result goes. A pointer to an element type converts to it.
struct ScalarView {
  /// Takes the type from the pointer.
  template <class T>
  constexpr ScalarView(T* address) : data(address), dtype(dtype_of<T>()) {}
  /// For a type that is known at run time.
  constexpr ScalarView(void* address, DType type) : data(address), dtype(type) {}

  void* data;   ///< Its address.
  DType dtype;  ///< Its type.
};

/// The matrix view that a `T*` makes: read-only if T is const.
template <class T>
using MatrixViewOf = std::conditional_t<std::is_const_v<T>, ConstMatrixView, MatrixView>;
/// The vector view that a `T*` makes: read-only if T is const.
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
