// Quantised tensors. A model's weights are packed in place when a node first uses them whole. Others, such as
// a cache, keep ggml's blocks.
#pragma once

#include <optional>

#include "repro/weights.hpp"
#include "src/ggml/worker.hpp"

namespace repro::ggml {

std::optional<WeightFormat> format_of(Type type);

// The bytes that a tensor needs, whether it is packed or not.
std::size_t room_for(const Tensor& tensor);

// Whether the tensor, or the one that it views, no longer has ggml's layout.
bool is_packed(const Tensor& tensor);
void mark_unpacked(Tensor& tensor);

// The bytes of the first matrix, in ggml's layout.
MatrixView as_blocks(const Tensor& tensor);

// All of a tensor's matrices, in ggml's order.
PackedWeights packed_weights(Worker& worker, Tensor& tensor);
PackedWeights one_matrix(const PackedWeights& weights, std::int64_t index);

}  // namespace repro::ggml
