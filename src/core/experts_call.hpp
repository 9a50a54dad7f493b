#pragma once

#include <array>

#include "kernels/experts_problem.hpp"
#include "src/core/view_checks.hpp"

namespace repro::core {

struct ExpertsCall {
  static constexpr ViewChecks kChecks{"combine_experts", DType::i32};

  ExpertsProblem problem;
  std::array<NamedView, 3> inputs;
  NamedView output;
};

}  // namespace repro::core
