// Flash attention. llama.cpp reuses its cache's cells in any order, and only the mask tells which to see.
#include "repro/attention.hpp"

#include <utility>

#include "src/ggml/operators.hpp"
#include "src/ggml/views.hpp"

namespace repro::ggml {
namespace {

Tensor with_middle_axes_swapped(Tensor tensor) {
  std::swap(tensor.sizes[1], tensor.sizes[2]);
  std::swap(tensor.strides[1], tensor.strides[2]);
  return tensor;
}

// Of width x tokens x heads x batch.
HeadsView as_heads(const Tensor& tensor) {
  return {tensor.data,          dtype_for(tensor),   tensor.sizes[3],      tensor.sizes[1],
          tensor.sizes[2],      tensor.sizes[0],     stride_of(tensor, 3), stride_of(tensor, 1),
          stride_of(tensor, 2), stride_of(tensor, 0)};
}

// f16 loses far less than Q8_0 has lost already, and the GPU's fast kernels need 16 bits.
HeadsView readable_heads(Worker& worker, const Tensor& tensor) {
  if (tensor.type != Type::q8_0) return as_heads(tensor);
  const auto [width, cells, heads, batch] = tensor.sizes;
  const Tensor values = worker.borrow(Type::f16, {width, heads, cells, batch});
  if (tensor.strides[2] == static_cast<std::int64_t>(ggml_row_size(tensor.type, width))) {
    Tensor whole_cells = tensor;
    whole_cells.sizes = {width * heads, cells, 1, batch};
    copy_tensor(worker, whole_cells, values);
  } else {
    copy_tensor(worker, tensor, with_middle_axes_swapped(values));
  }
  return as_heads(with_middle_axes_swapped(values));
}

}  // namespace

void run_attention(Worker& worker, const Tensor& node) {
  if (float_parameter(node, 1) != 0) decline("the plug-in lacks ALiBi");
  const Tensor& queries = *node.sources[0];
  AttentionOptions options{
      .scale = float_parameter(node, 0), .soft_cap = float_parameter(node, 2), .any_order = true};
  if (node.sources[3] != nullptr) {
    options.bias = as_heads(*node.sources[3]);
    options.bias->tokens = queries.sizes[1];  // It may have more.
  }
  if (node.sources[4] != nullptr) options.sinks = as_vector(*node.sources[4]);
  attention(worker.context(), as_heads(queries), readable_heads(worker, *node.sources[1]),
            readable_heads(worker, *node.sources[2]), as_heads(with_middle_axes_swapped(node)), options);
}

}  // namespace repro::ggml
