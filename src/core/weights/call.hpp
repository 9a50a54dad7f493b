#pragma once

#include <array>

#include "kernels/weights/problem.hpp"
#include "src/core/gemm/call.hpp"

namespace repro::core {

// Throws if no weights could have it.
weights::Layout checked_layout(const ViewChecks& checks, const WeightLayout& layout);

// Packed weights, as bytes.
NamedView packed_bytes(const char* what, const void* data, const weights::Layout& layout);
void check_packed_alignment(const ViewChecks& checks, const NamedView& packed);

struct PackCall {
  static constexpr ViewChecks kChecks{"pack_weights", Types::of_products};

  [[nodiscard]] Operands operands() const { return {kChecks, inputs, {&output, 1}}; }
  void check_memory() const {
    kChecks.check_memory(output, inputs);
    check_packed_alignment(kChecks, output);
  }

  weights::PackProblem problem = {};
  std::array<NamedView, 3> inputs = {};
  NamedView output = {};
};

struct DecodeCall {
  [[nodiscard]] Operands operands() const { return {checks, inputs, {&output, 1}}; }
  void check_memory() const {
    checks.check_memory(output, inputs);
    check_packed_alignment(checks, inputs[0]);
  }

  ViewChecks checks;
  weights::DecodeProblem problem = {};
  std::array<NamedView, 2> inputs = {};  // the weights, and any indices
  NamedView output = {};
};

// A backend gets it only if it has some k, and alpha is not zero.
struct WeightProductCall {
  [[nodiscard]] Operands operands() const { return plain.operands(); }
  void check_memory() const {
    plain.check_memory();
    check_packed_alignment(GemmCall::kChecks,
                           packed_bytes("weights", problem.weights.data, problem.weights.layout));
  }

  GemmCall plain;  // whose b is the weights' bytes
  weights::ProductProblem problem;
};

class Backend;

// Checks all but the pointers.
WeightProductCall weight_product_call(const Backend& backend, const ConstMatrixView& a,
                                      const PackedWeights& packed, const MatrixView& c,
                                      const std::optional<ConstVectorView>& group_ends, GemmOptions options);

}  // namespace repro::core
