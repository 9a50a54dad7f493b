// ggml's operators, as calls of repro. Each throws `Error` for a node that it cannot take, so running one on
// a dry worker tells whether we take it. None declines by the number of tokens.
#pragma once

#include "repro/elementwise.hpp"
#include "src/ggml/worker.hpp"

namespace repro::ggml {

// elementwise.cpp. The smaller tensor is repeated to fill the larger.
void repeating_binary(Worker& worker, Binary function, const Tensor& x, const Tensor& y, const Tensor& out);
void run_scale(Worker& worker, const Tensor& node);
void run_clamp(Worker& worker, const Tensor& node);
void run_gated(Worker& worker, Activation function, const Tensor& node);

// copies.cpp
void copy_tensor(Worker& worker, const Tensor& from, const Tensor& to);
void run_get_rows(Worker& worker, const Tensor& node);
void run_set_rows(Worker& worker, const Tensor& node);
// Row (i1, i2) of `rows` goes to the row of `table` that its slot names. Slots outside the table are skipped.
void scatter_rows(Worker& worker, const Tensor& rows, const ConstVectorView& slots, const Tensor& table);

// rows.cpp
void run_rms_norm(Worker& worker, const Tensor& node);
void run_layer_norm(Worker& worker, const Tensor& node);
void run_sum_rows(Worker& worker, const Tensor& node);
void run_argsort(Worker& worker, const Tensor& node);
void run_softmax(Worker& worker, const Tensor& node);
// Whether it is attention's weights, whose columns are the cache's cells in whatever order they have.
bool is_masked_softmax(const Tensor& tensor);

// fusion.cpp. Runs the first few nodes in one call, if it can, and tells how many.
std::size_t run_fused(Worker& worker, Nodes nodes);

// products.cpp
void run_product(Worker& worker, const Tensor& node);
void run_expert_product(Worker& worker, const Tensor& node);

// rope.cpp and attention.cpp
void run_rope(Worker& worker, const Tensor& node);
void run_attention(Worker& worker, const Tensor& node);

}  // namespace repro::ggml
