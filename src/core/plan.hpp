// Choosing a GPU plan: a pure function of the shape, the GPU and the scratch's size.
#pragma once

#include <array>
#include <functional>
#include <string>

#include "kernels/cuda/gemm_plan.hpp"
#include "repro/gemm.hpp"
#include "src/core/gemm_shape.hpp"
#include "src/core/gpu.hpp"

namespace repro::core {

inline constexpr std::size_t kDefaultScratchBytes = std::size_t{64} << 20;
inline constexpr std::size_t kScratchAlignment = 256;

// What plans may use of a scratch. Its start counts as misaligned, so that sizes mean the same at any
// address.
constexpr std::size_t usable_scratch_bytes(std::size_t bytes) {
  return bytes > kScratchAlignment ? bytes - kScratchAlignment : 0;
}

// Its inverse: the scratch that a user must give for plans to have this much.
constexpr std::size_t scratch_bytes_to_give(std::size_t usable_bytes) {
  return usable_bytes == 0 ? 0 : usable_bytes + kScratchAlignment;
}

using PlanVisitor = std::function<void(const cuda::GemmPlan&)>;
// Gets a wgmma plan that has only its tile, rows and swap.
using TileFilter = std::function<bool(const cuda::GemmPlan&)>;

// Visits every plan that can run the shape on `kernel`, and is not plainly worse than another.
void for_each_candidate(const GemmShape& shape, const Gpu& gpu, cuda::Kernel kernel, const PlanVisitor& visit,
                        const TileFilter& wanted = {});

// wgmma where the GPU has it, the arithmetic is its own, and TMA can take the operands.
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
