// How one GEMM is laid out on a GPU. A plan decides the speed alone.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/gemm/cuda/common/tiles.hpp"

namespace repro::cuda {

enum class Kernel : std::uint8_t { hopper, portable };

struct GemmPlan {
  Kernel kernel = Kernel::portable;
  int tile = 0;       // in the kernel's table
  bool swap = false;  // b gives the tile's rows and a its columns
  int rows = 0;       // wgmma may load fewer than it multiplies, so that narrow problems fill the GPU
  int width = 0;
  int blocks = 0;  // each takes tiles in turn

  // Each part is a subtree of the runs. With several, a second kernel adds their sums.
  int parts = 1;
  std::int64_t runs_per_part = 1;
  // The levels of a part's tree that do not fit in registers wait in the staging, and then in scratch.
  int staged_levels = 0;
  int spilled_levels = 0;

  // For Hopper's kernel alone. The blocks of a cluster share their loads.
  int cluster_down = 1;
  int cluster_across = 1;
  int stages = 0;
  int staging_bytes = 0;  // for each warp

  bool operator==(const GemmPlan&) const = default;

  [[nodiscard]] int cluster_size() const { return cluster_down * cluster_across; }

  // What the kernel's table says of the tile.
  struct HeldTile {
    Family family;
    int rows;  // whose sums a block holds
  };
  [[nodiscard]] HeldTile held_tile() const {
    switch (kernel) {
      case Kernel::hopper: return {kHopperTiles[tile].family, kHopperTiles[tile].max_rows()};
      case Kernel::portable: break;
    }
    return {kPortableTiles[tile].family, rows};
  }

  [[nodiscard]] Family family() const { return held_tile().family; }

  // The k of the longest part.
  [[nodiscard]] std::int64_t part_depth(const arith::Runs& runs) const { return runs.first_k(runs_per_part); }

  // Scratch holds the waiting levels of each block, and then the parts' sums of all `outputs`.
  [[nodiscard]] std::size_t spill_bytes() const {
    return std::size_t{1} * sum_bytes(family()) * held_tile().rows * width * spilled_levels * blocks;
  }
  [[nodiscard]] std::size_t scratch_bytes(std::int64_t outputs) const {
    return spill_bytes() + (parts > 1 ? sum_bytes(family()) * outputs * parts : 0);
  }
};

// Whether the shorter side of the output, as the plan turns it, is no more than a band of clusters. Blocks
// then take the tiles that share rows of the larger operand one after another. Neighbours tend to start in
// one group of SMs, which merges their requests to L2.
inline bool has_one_band(std::int64_t rows, std::int64_t cols, const GemmPlan& plan) {
  return rows > cols ? cols <= std::int64_t{kBandHeight} * plan.width * plan.cluster_across
                     : rows <= std::int64_t{kBandHeight} * plan.rows * plan.cluster_down;
}

// In clusters.
inline int band_height(std::int64_t rows, std::int64_t cols, const GemmPlan& plan) {
  return rows > cols && has_one_band(rows, cols, plan) ? 1 : kBandHeight;
}

inline int hopper_shared_bytes(const GemmPlan& plan) {
  const HopperTile& tile = kHopperTiles[plan.tile];
  return plan.stages * (tile.stage_bytes(plan.rows) + tile.scale_bytes()) +
         tile.warps() * plan.staging_bytes + kMaxStages * kStageBarrierBytes;
}

// For an output that `takes_bulk_stores`.
inline bool tile_takes_bulk_stores(const GemmPlan& plan, int output_bytes) {
  return plan.kernel == Kernel::hopper && !is_ieee(plan.family()) && plan.parts == 1 &&
         plan.rows % kFragmentRows == 0 && plan.width > kMaxDirectWidth &&
         fills_bulk_lines(plan.width, output_bytes);
}

// For an output that `takes_piece_stores`.
inline bool tile_takes_piece_stores(const GemmPlan& plan) {
  return plan.kernel == Kernel::hopper && plan.parts == 1 && kHopperTiles[plan.tile].takes_piece_stores();
}

}  // namespace repro::cuda
