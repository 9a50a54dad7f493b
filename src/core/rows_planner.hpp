#pragma once

#include "kernels/cuda/rows_plan.hpp"
#include "kernels/rows_problem.hpp"
#include "src/core/gpu.hpp"

namespace repro::core {

cuda::RowsPlan plan_rows(const RowsProblem& problem, const Gpu& gpu);

}  // namespace repro::core
