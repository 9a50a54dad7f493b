#pragma once

#include "kernels/selection/problem.hpp"
#include "src/core/call_views.hpp"

namespace repro::core {

struct TopKCall : CallViews {
  TopKProblem problem = {};
};

struct SampleCall : CallViews {
  SampleProblem problem = {};
};

}  // namespace repro::core
