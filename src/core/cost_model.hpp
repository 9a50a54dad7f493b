#pragma once

#include "src/core/gemm_shape.hpp"
#include "src/core/gpu.hpp"

namespace repro::core {

// How long a plan should take. Only the order of the estimates matters.
double estimated_ns(const GemmShape& shape, const Gpu& gpu, const cuda::GemmPlan& plan);

}  // namespace repro::core
