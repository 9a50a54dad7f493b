#pragma once

#include <array>

#include "kernels/elementwise/problem.hpp"
#include "src/core/view_checks.hpp"

namespace repro::core {

// An input is empty if the call does not have it, or if it is the output itself.
template <class Problem>
struct OneOutputCall {
  [[nodiscard]] Operands operands() const { return {checks, inputs, {&output, 1}}; }
  void check_memory() const { checks.check_memory(output, inputs); }

  ViewChecks checks;
  Problem problem = {};
  std::array<NamedView, 4> inputs = {};
  NamedView output = {};
};

struct ElementwiseCall : OneOutputCall<ElementwiseProblem> {};
struct RopeCall : OneOutputCall<RopeProblem> {};
struct GatherCall : OneOutputCall<GatherProblem> {};

}  // namespace repro::core
