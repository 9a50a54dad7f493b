#pragma once

#include <array>

#include "kernels/experts/problem.hpp"
#include "src/core/view_checks.hpp"

namespace repro::core {

struct ExpertsCall {
  static constexpr ViewChecks kChecks{"combine_experts", Types::of_products};

  [[nodiscard]] Operands operands() const { return {kChecks, inputs, {&output, 1}}; }
  void check_memory() const { kChecks.check_memory(output, inputs); }

  ExpertsProblem problem;
  std::array<NamedView, 3> inputs;
  NamedView output;
};

}  // namespace repro::core
