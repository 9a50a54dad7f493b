// For cases whose operands are some matrices, or stacks of them, and one output.
#pragma once

#include "repro/tensor.hpp"
#include "src/cases/case.hpp"

namespace repro::cases {

struct MatrixOperands {
  std::vector<HostMatrix> inputs;
  HostMatrix out;
};

struct PlacedOperands {
  PlacedOperands(const MatrixOperands& operands, Device device) : out(operands.out, device) {
    for (const HostMatrix& input : operands.inputs) inputs.emplace_back(input, device);
  }

  std::vector<PlacedMatrix> inputs;
  PlacedMatrix out;
};

// Matrices x rows x columns.
inline TensorView stack_as_tensor(const PlacedMatrix& stack) {
  const MatrixBatch batch = stack.batch();
  const MatrixView& first = batch.first;
  return {first.data,
          first.dtype,
          3,
          {batch.count, first.rows, first.cols},
          {batch.stride, first.row_stride, first.col_stride}};
}

// `call` takes a context and the PlacedOperands.
PlacedCase place_operands(const auto& spec, Device device, const auto& call) {
  const auto owned = std::make_shared<Owned<MatrixOperands, PlacedOperands>>(operands_of(spec), device);
  return {describe(spec), [=](const Context& context) { call(context, owned->placed); },
          [=] { return Outputs{owned->placed.out.read()}; }};
}

}  // namespace repro::cases
