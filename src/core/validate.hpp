// From a caller's arguments to a problem that kernels can trust.
#pragma once

#include "kernels/problem.hpp"
#include "repro/options.hpp"
#include "repro/view.hpp"

namespace repro::core {

struct GemmArguments {
  ConstMatrixView a;
  ConstMatrixView b;
  ConstMatrixView c;
  const GemmOptions& options;
};

void check_input_type(DType input);

// Checks all but the pointers. The problem's output pointer is c's, made writable again.
GemmProblem make_problem(const GemmArguments& arguments, Arithmetic default_arithmetic);

// Checks the pointers that the problem will follow: not null, aligned, and clear of c.
void check_memory(const GemmArguments& arguments, const GemmProblem& problem);

}  // namespace repro::core
