#include <utility>

#include "src/ggml/operators.hpp"
#include "src/ggml/views.hpp"

namespace repro::ggml {
namespace {

// Cuts each axis in two: the repeats of `unit`, and the place within one.
TensorView in_units_of(const Tensor& unit, const Tensor& tensor) {
  TensorView view{tensor.data, dtype_for(tensor), 8};
  for (int axis = 0; axis < 4; ++axis) {
    const int inner = 7 - 2 * axis;
    view.shape[inner] = unit.sizes[axis];
    view.strides[inner] = stride_of(tensor, axis);
    view.shape[inner - 1] = tensor.sizes[axis] / unit.sizes[axis];
    view.strides[inner - 1] = view.strides[inner] * unit.sizes[axis];
  }
  return view;
}

}  // namespace

void repeating_binary(Worker& worker, Binary function, const Tensor& x, const Tensor& y, const Tensor& out) {
  binary(worker.context(), function, in_units_of(y, x), in_units_of(y, y), in_units_of(y, out));
}

void run_scale(Worker& worker, const Tensor& node) {
  const TensorView out = as_tensor(node);
  binary(worker.context(), Binary::multiply, as_tensor(*node.sources[0]), float_parameter(node, 0), out);
  if (const float bias = float_parameter(node, 1); bias != 0)
    binary(worker.context(), Binary::add, out, bias, out);
}

void run_clamp(Worker& worker, const Tensor& node) {
  const TensorView out = as_tensor(node);
  binary(worker.context(), Binary::minimum, as_tensor(*node.sources[0]), float_parameter(node, 1), out);
  binary(worker.context(), Binary::maximum, out, float_parameter(node, 0), out);
}

// With one source, the gate and what it multiplies are the halves of each row.
void run_gated(Worker& worker, Activation function, const Tensor& node) {
  Tensor gate = *node.sources[0];
  Tensor up = node.sources[1] != nullptr ? *node.sources[1] : slice(gate, 0, node.sizes[0]);
  gate.sizes = up.sizes = node.sizes;
  if (node.sources[1] == nullptr && node.parameters[1] != 0) std::swap(gate, up);
  gated_activation(worker.context(), function, as_tensor(gate), as_tensor(up), as_tensor(node));
}

}  // namespace repro::ggml
