// How long a GPU plan should take (docs/internals/gemm.md). Only the order of the estimates matters.
#pragma once

#include "kernels/gemm/cuda/common/plan.hpp"
#include "src/core/gemm/plan/shape.hpp"
#include "src/core/gpu.hpp"

namespace repro::core {

struct Costs {
#define REPRO_COST(name, value) double name = value;
#include "src/core/gemm/plan/cost_terms.inc"
#undef REPRO_COST
};

inline constexpr Costs kFittedCosts;

double estimated_ns(const GemmShape& shape, const Gpu& gpu, const cuda::GemmPlan& plan,
                    const Costs& costs = kFittedCosts);

// For a shape turned as the plan has it.
double hopper_ns(const GemmShape& shape, const Gpu& gpu, const cuda::GemmPlan& plan, const Costs& costs);

// No Hopper plan with this tile, rows and swap has a lower estimate, whatever its other choices.
double least_ns_with_tile(const GemmShape& shape, const Gpu& gpu, const cuda::GemmPlan& plan);

}  // namespace repro::core
