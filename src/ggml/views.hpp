// ggml's tensors as repro's views. An address may be null while ggml only asks whether we take a node.
#pragma once

#include <bit>
#include <string>

#include "repro/error.hpp"
#include "repro/indices.hpp"
#include "repro/tensor.hpp"
#include "src/ggml/interface.hpp"

namespace repro::ggml {

[[noreturn]] inline void decline(const std::string& reason) { throw Error(Status::unsupported, reason); }

inline DType dtype_for(const Tensor& tensor) {
  if (tensor.type == Type::f32) return DType::f32;
  if (tensor.type == Type::f16) return DType::f16;
  if (tensor.type == Type::bf16) return DType::bf16;
  decline(std::string("the plug-in lacks it for ") + ggml_type_name(tensor.type));
}

inline float float_parameter(const Tensor& node, int index) {
  return std::bit_cast<float>(node.parameters[index]);
}

template <class Void>
Void* advanced(Void* data, std::int64_t bytes) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
  return data == nullptr ? nullptr : static_cast<Byte*>(data) + bytes;
}

// In elements.
inline std::int64_t stride_of(const Tensor& tensor, int axis) {
  return tensor.strides[axis] / static_cast<std::int64_t>(ggml_type_size(tensor.type));
}

inline std::int64_t row_count(const Tensor& tensor) {
  return tensor.sizes[1] * tensor.sizes[2] * tensor.sizes[3];
}

// Entry `index` of an axis, which keeps a size of 1.
inline Tensor slice(Tensor tensor, int axis, std::int64_t index) {
  tensor.data = advanced(tensor.data, index * tensor.strides[axis]);
  tensor.sizes[axis] = 1;
  return tensor;
}

// A contiguous tensor.
inline Tensor dense(void* data, Type type, const std::array<std::int64_t, 4>& sizes) {
  Tensor tensor{};
  tensor.type = type;
  tensor.data = data;
  tensor.sizes = sizes;
  const auto row = static_cast<std::int64_t>(ggml_row_size(type, sizes[0]));
  tensor.strides = {static_cast<std::int64_t>(ggml_type_size(type)), row, row * sizes[1],
                    row * sizes[1] * sizes[2]};
  return tensor;
}

// The first row.
inline VectorView as_vector(const Tensor& tensor) {
  return {tensor.data, dtype_for(tensor), tensor.sizes[0], stride_of(tensor, 0)};
}

// The first matrix.
inline MatrixView as_matrix(const Tensor& tensor) {
  return {tensor.data,     dtype_for(tensor),    tensor.sizes[1],
          tensor.sizes[0], stride_of(tensor, 1), stride_of(tensor, 0)};
}

// The matrices along axis 2.
inline MatrixBatch as_batch(const Tensor& tensor) {
  return {tensor.sizes[2], as_matrix(tensor), stride_of(tensor, 2)};
}

inline TensorView as_tensor(const Tensor& tensor) {
  const auto& sizes = tensor.sizes;
  return {tensor.data,
          dtype_for(tensor),
          4,
          {sizes[3], sizes[2], sizes[1], sizes[0]},
          {stride_of(tensor, 3), stride_of(tensor, 2), stride_of(tensor, 1), stride_of(tensor, 0)}};
}

// Calls visit(i2, i3) for each matrix.
void for_each_matrix(const Tensor& tensor, const auto& visit) {
  for (std::int64_t i3 = 0; i3 < tensor.sizes[3]; ++i3) {
    for (std::int64_t i2 = 0; i2 < tensor.sizes[2]; ++i2) visit(i2, i3);
  }
}

inline Tensor matrix_at(const Tensor& tensor, std::int64_t i2, std::int64_t i3) {
  return slice(slice(tensor, 2, i2), 3, i3);
}

// The first row.
inline IndexView as_indices(const Tensor& tensor) {
  if (tensor.type != Type::i32 && tensor.type != Type::i64) decline("its indices are not i32 or i64");
  return {tensor.data, tensor.type == Type::i32 ? IndexType::i32 : IndexType::i64, tensor.sizes[0],
          stride_of(tensor, 0)};
}

}  // namespace repro::ggml
