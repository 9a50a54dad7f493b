/// @file
/// Views of arrays that have any number of dimensions, up to a limit. They own nothing.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "repro/view.hpp"

namespace repro {

/// The most dimensions that a tensor view has.
inline constexpr int kMaxDimensions = 8;

/// Element (i, j, ...) is at `data + i * strides[0] + j * strides[1] + ...`. With no dimensions there is one
/// element. Void is `void` or `const void`.
template <class Void>
struct BasicTensorView {
  Void* data = nullptr;                                ///< The address of the first element.
  DType dtype = DType::f32;                            ///< The type of the elements.
  int dimensions = 0;                                  ///< How many entries of the two arrays count.
  std::array<std::int64_t, kMaxDimensions> shape{};    ///< The size of each dimension.
  std::array<std::int64_t, kMaxDimensions> strides{};  ///< Elements from one index to the next, in each.

  /// A writable view is also a read-only one.
  template <std::same_as<const void> ConstVoid>
  constexpr operator BasicTensorView<ConstVoid>() const {
    return {data, dtype, dimensions, shape, strides};
  }
};

/// A tensor that a call may write.
using TensorView = BasicTensorView<void>;
/// A tensor that a call only reads.
using ConstTensorView = BasicTensorView<const void>;

/// The tensor view that a `T*` makes: read-only if T is const.
template <class T>
using TensorViewOf = std::conditional_t<std::is_const_v<T>, ConstTensorView, TensorView>;

/// A dense row-major tensor whose type is known at run time.
template <class T, std::size_t kDimensions>
  requires(kDimensions <= kMaxDimensions)
constexpr TensorViewOf<T> tensor_view(T* data, DType dtype, const std::int64_t (&shape)[kDimensions]) {
  TensorViewOf<T> view{data, dtype, static_cast<int>(kDimensions)};
  std::int64_t stride = 1;
  for (std::size_t i = kDimensions; i-- > 0; stride *= shape[i]) {
    view.shape[i] = shape[i];
    view.strides[i] = stride;
  }
  return view;
}

/// A dense row-major tensor, as in `tensor_view(data, {tokens, heads, width})`.
template <class T, std::size_t kDimensions>
constexpr TensorViewOf<T> tensor_view(T* data, const std::int64_t (&shape)[kDimensions]) {
  return tensor_view(data, dtype_of<T>(), shape);
}

/// A matrix as a tensor of two dimensions.
template <class Void>
constexpr BasicTensorView<Void> tensor_view(const BasicMatrixView<Void>& matrix) {
  return {matrix.data, matrix.dtype, 2, {matrix.rows, matrix.cols}, {matrix.row_stride, matrix.col_stride}};
}

/// A vector as a tensor of one dimension.
template <class Void>
constexpr BasicTensorView<Void> tensor_view(const BasicVectorView<Void>& vector) {
  return {vector.data, vector.dtype, 1, {vector.size}, {vector.stride}};
}

}  // namespace repro
