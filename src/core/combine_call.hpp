#pragma once

#include <array>

#include "kernels/combine_problem.hpp"
#include "src/core/view_checks.hpp"

namespace repro::core {

// A problem with no elements is still checked against the device's memory.
struct CombineCall {
  ViewChecks checks;
  CombineProblem problem;
  std::array<NamedView, 5> inputs;  // what is not read is left empty
  NamedView output;
};

}  // namespace repro::core
