#pragma once

#include "kernels/rows/cuda/plan.hpp"
#include "kernels/rows/problem.hpp"
#include "src/core/gpu.hpp"

namespace repro::core {

cuda::RowsPlan plan_rows(const RowsProblem& problem, const Gpu& gpu);

}  // namespace repro::core
