#pragma once

#include "kernels/scatter/problem.hpp"
#include "src/core/call_views.hpp"

namespace repro::core {

struct ScatterCall : CallViews {
  ScatterProblem problem = {};
};

struct ExpertSortCall : CallViews {
  ExpertSortProblem problem = {};
};

}  // namespace repro::core
