// All that the planner knows of a GEMM kernel.
#pragma once

#include "src/core/gemm/plan/cost_model.hpp"
#include "src/core/gemm/plan/plan.hpp"

namespace repro::core {

// Past `supports`, each function gets the shape as the plan turns it.
struct KernelRecord {
  bool (*supports)(const GemmShape& shape, const Gpu& gpu);
  // Completes a plan that has only its kernel and `swap`, in each way that is worth weighing.
  void (*visit_candidates)(const GemmShape& shape, const Gpu& gpu, cuda::GemmPlan plan,
                           const PlanVisitor& visit, const TileFilter& wanted);
  double (*estimated_ns)(const GemmShape& shape, const Gpu& gpu, const cuda::GemmPlan& plan,
                         const Costs& costs);
  std::string (*describe_tile)(const cuda::GemmPlan& plan);
};

extern const KernelRecord kHopperRecord;
extern const KernelRecord kPortableRecord;

// A shape takes the first that supports it.
inline constexpr std::array kKernelsBySpeed{cuda::Kernel::hopper, cuda::Kernel::portable};

inline const KernelRecord& record_of(cuda::Kernel kernel) {
  switch (kernel) {
    case cuda::Kernel::hopper: return kHopperRecord;
    case cuda::Kernel::portable: break;
  }
  return kPortableRecord;
}

// The driver keeps this much of an SM's shared memory for each block.
inline constexpr int kReservedSharedBytes = 1024;

// Completes a plan that has its tile, once for each number of parts. `slots` clusters can run at once.
void visit_parts(const GemmShape& shape, cuda::GemmPlan plan, int slots, int register_levels,
                 const auto& visit) {
  using arith::ceil_div;
  constexpr std::int64_t kMaxWork = std::int64_t{1} << 31;
  const std::int64_t tiles = count_tiles(shape, plan);
  if (slots == 0 || tiles >= kMaxWork) return;
  // Parts are for filling the GPU. Beside runs of the greatest length they cost so little that they may also
  // even out several rounds.
  const int most_work = shape.runs.leaf_levels > 0 ? 8 * slots : slots;
  for (int levels = arith::tree_levels(shape.runs.count); levels >= 0; --levels) {
    plan.runs_per_part = std::int64_t{1} << levels;
    const std::int64_t parts = ceil_div(shape.runs.count, plan.runs_per_part);
    if (parts > cuda::kMaxParts || (parts > 1 && (tiles * parts > most_work || shape.grouped))) return;
    plan.parts = static_cast<int>(parts);
    plan.spilled_levels = std::max(levels - register_levels, 0);
    // No more blocks than finish in the same number of rounds. Groups may make more tiles than expected.
    const std::int64_t work = tiles * parts;
    const std::int64_t clusters = shape.grouped ? std::min<std::int64_t>(2 * work, slots)
                                                : ceil_div(work, ceil_div<std::int64_t>(work, slots));
    plan.blocks = static_cast<int>(clusters) * plan.cluster_size();
    visit(plan);
  }
}

}  // namespace repro::core
