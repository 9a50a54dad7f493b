// How a GPU runs an ordered GEMM: which operands it packs, and in which tiles it multiplies.
#pragma once

#include "src/core/gemm/plan/packing.hpp"

namespace repro::core {

struct OrderedPlan {
  Packing packing;
  cuda::GemmPlan tiles;
  std::size_t tile_bytes;  // of the scratch, before the packed operands

  [[nodiscard]] std::size_t least_scratch() const { return packing.least_scratch_beside(tile_bytes); }
  // What it uses of a scratch of this size, or needs if that is too small.
  [[nodiscard]] std::size_t scratch_within(std::size_t bytes) const {
    return std::max(least_scratch(), std::min(bytes, packing.best_scratch_beside(tile_bytes)));
  }
};

// The problem has some k, and must outlive the plan. If no plan fits, the one that needs the least.
OrderedPlan plan_ordered_gemm(const GemmProblem& problem, const Gpu& gpu, std::size_t scratch_bytes,
                              PlanCache* cache = nullptr);

// Packs only what must be.
OrderedPlan plan_with_tiles(const GemmProblem& problem, const cuda::GemmPlan& tiles);

// Includes room to align the scratch.
ScratchSize scratch_size(const GemmProblem& problem, const Gpu& gpu);

}  // namespace repro::core
