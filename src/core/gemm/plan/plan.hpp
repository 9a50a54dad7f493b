// Choosing a GPU plan: a pure function of the shape, the GPU and the scratch's size.
#pragma once

#include <array>
#include <functional>
#include <string>

#include "kernels/gemm/cuda/common/plan.hpp"
#include "repro/gemm.hpp"
#include "src/core/gemm/plan/shape.hpp"
#include "src/core/gpu.hpp"
#include "src/core/scratch_sizes.hpp"

namespace repro::core {

using PlanVisitor = std::function<void(const cuda::GemmPlan&)>;
// Gets a Hopper plan that has only its tile, rows and swap.
using TileFilter = std::function<bool(const cuda::GemmPlan&)>;

// Visits every plan that can run the shape on `kernel`, and is not plainly worse than another.
void for_each_candidate(const GemmShape& shape, const Gpu& gpu, cuda::Kernel kernel, const PlanVisitor& visit,
                        const TileFilter& wanted = {});

// The fastest kernel that supports the shape.
cuda::Kernel kernel_for(const GemmShape& shape, const Gpu& gpu);

// The candidate with the least estimated time among those that fit the scratch, and do not spend much energy
// on little time. If none fits, the one that needs the least.
cuda::GemmPlan choose_plan(const GemmShape& shape, const Gpu& gpu, std::size_t scratch_bytes);

std::string describe(const cuda::GemmPlan& plan);

// Weighing the candidates takes longer than a launch, and engines repeat their shapes. For one GPU.
class PlanCache {
 public:
  const cuda::GemmPlan& find_or_choose(const GemmShape& shape, const Gpu& gpu, std::size_t scratch_bytes);

 private:
  static constexpr int kSetBits = 8;
  static constexpr int kWays = 4;
  struct Entry {
    GemmShape shape;
    std::size_t scratch_bytes;
    cuda::GemmPlan plan;
  };
  std::array<std::array<Entry, kWays>, 1 << kSetBits> sets_{};
};

}  // namespace repro::core
