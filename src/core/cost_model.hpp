// How long a GPU plan should take (docs/design.md). Only the order of the estimates matters.
#pragma once

#include "kernels/cuda/gemm_plan.hpp"
#include "src/core/gemm_shape.hpp"
#include "src/core/gpu.hpp"

namespace repro::core {

struct Costs {
#define REPRO_COST(name, value) double name = value;
#include "src/core/cost_terms.inc"
#undef REPRO_COST
};

inline constexpr Costs kFittedCosts;

double estimated_ns(const GemmShape& shape, const Gpu& gpu, const cuda::GemmPlan& plan,
                    const Costs& costs = kFittedCosts);

// For copying operands that have this many bytes in all.
double packing_ns(int operands, std::size_t bytes, const Gpu& gpu);

// No wgmma plan with this tile, rows and swap has a lower estimate, whatever its other choices.
double least_ns_with_tile(const GemmShape& shape, const Gpu& gpu, const cuda::GemmPlan& plan);

}  // namespace repro::core
