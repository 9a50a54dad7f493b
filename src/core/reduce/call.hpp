// From a caller's arguments to a reduction that kernels can trust.
#pragma once

#include <array>

#include "kernels/reduce/problem.hpp"
#include "repro/context.hpp"
#include "src/core/view_checks.hpp"

namespace repro::core {

// One result for each row of x. What is not used is left empty.
struct ReduceCall {
  ReduceCall(const char* operation, Terms terms, const NamedView& x, const NamedView& y = {});

  // Checks the rest, and computes or queues the results. `problem.out` has any scaling already.
  void run(const Context& context, Mode mode, const NamedView& out, const NamedView& bias = {});

  // For an Accumulator. x is a vector.
  ExactSum exact_sum(Backend& backend);

  [[nodiscard]] Operands operands() const { return {checks, inputs, {&output, 1}}; }
  void check_memory() const { checks.check_memory(output, inputs); }

  ViewChecks checks;
  ReduceProblem problem;
  std::array<NamedView, 3> inputs;  // x, y and the bias, if they are read
  NamedView output;
  ExactSum* whole_sum = nullptr;  // if set, it gets the one row's sum, unrounded, before the call returns
};

}  // namespace repro::core
