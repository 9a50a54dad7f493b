#pragma once

#include <array>

#include "kernels/partials/problem.hpp"
#include "src/core/view_checks.hpp"

namespace repro::core {

// A problem with no elements is still checked against the device's memory.
struct CombineCall {
  [[nodiscard]] Operands operands() const { return {checks, inputs, {&output, 1}}; }
  void check_memory() const;

  ViewChecks checks;
  CombineProblem problem;
  std::array<NamedView, 5> inputs;  // what is not read is left empty
  NamedView output;
  ConstMatrixBatch partials = {};  // the caller's, if the host can tell where they lie
};

}  // namespace repro::core
