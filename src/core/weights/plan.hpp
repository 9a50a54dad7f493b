// Choosing the kernel and the tile of a product with quantised weights. It needs no GPU.
#pragma once

#include <string>
#include <vector>

#include "kernels/weights/cuda/plan.hpp"
#include "kernels/weights/problem.hpp"
#include "src/core/gpu.hpp"

namespace repro::core {

// Every plan that this GPU has for some call of the format.
std::vector<cuda::WeightsPlan> all_weights_plans(WeightFormat format, const Gpu& gpu);

// Those that can take the call. There is always one.
std::vector<cuda::WeightsPlan> candidate_plans(const weights::ProductProblem& problem, const Gpu& gpu);

cuda::WeightsPlan choose_plan(const weights::ProductProblem& problem, const Gpu& gpu);

// Such as "wgmma 128x64 x2": the rows of weights and of a in a tile, and the blocks for each SM or the
// warpgroups of a relay.
std::string describe(const cuda::WeightsPlan& plan);

}  // namespace repro::core
