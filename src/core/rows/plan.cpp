#include "src/core/rows/plan.hpp"

#include <algorithm>
#include <climits>

namespace repro::core {
namespace {

using arith::ceil_div;
using cuda::RowsPlan;
using cuda::RowTile;

int power_of_two(std::int64_t at_least, int limit) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(at_least, 1, limit)));
}

bool has_whole_chunks(const RowsProblem& problem, int width) {
  bool has = problem.length % width == 0;
  RowsProblem::for_each_operand(problem, [&](const auto& rows) {
    const int bytes = width * size_of(rows.dtype);
    has = has && bytes <= 16 && rows.col_stride == 1 && (rows.row_stride | rows.matrix_stride) % width == 0 &&
          reinterpret_cast<std::uintptr_t>(rows.data) % bytes == 0;
  });
  return has;
}

// A slice of a GPU may have too few SMs for the largest.
int largest_cluster(const Gpu& gpu) {
  int blocks = gpu.capability >= 90 ? cuda::kMaxTeamBlocks : 1;
  while (blocks > 1 && (gpu.has_wgmma() ? gpu.resident_clusters_of(blocks) == 0 : gpu.sms < 2 * blocks))
    blocks /= 2;
  return blocks;
}

class RowsPlanner {
 public:
  RowsPlanner(const RowsProblem& problem, const Gpu& gpu)
      : problem_(problem), sms_(gpu.sms), max_blocks_(largest_cluster(gpu)) {}

  [[nodiscard]] RowsPlan plan() const {
    const RowTile tile = choose_tile();
    const std::int64_t threads = threads_for(tile);
    RowsPlan plan{tile, power_of_two(threads, 32)};
    if (problem_.operation == RowOperation::activate) {
      const std::int64_t warps = ceil_div<std::int64_t>(threads, 32);
      plan.warps = static_cast<int>(std::min<std::int64_t>(warps, kSmallBlockWarps));
      plan.blocks =
          static_cast<int>(std::min<std::int64_t>(ceil_div<std::int64_t>(warps, plan.warps), INT_MAX));
      return plan;
    }
    // A warp then reads neighbouring rows together, at least a sector's worth where there are as many.
    if (tile.general && problem_.rows_interleave()) {
      const bool fills_gpu = problem_.rows >= 32 * kSmallBlockWarps * sms_ || threads <= cuda::kWarpsPerLane;
      plan.lanes = std::min(plan.lanes, 32 / power_of_two(problem_.matrix_rows, fills_gpu ? 32 : 8));
    }
    spread(plan, ceil_div<std::int64_t>(threads, plan.lanes));
    plan.prefetches = waves(cuda::kFatTile) * size_of(problem_.x.dtype) <= 4;
    return plan;
  }

 private:
  static constexpr int kSmallBlockWarps = 8;

  [[nodiscard]] std::int64_t threads_for(const RowTile& tile) const {
    return std::max<std::int64_t>(ceil_div<std::int64_t>(problem_.length, tile.elements()), 1);
  }

  // How often the rows would fill the GPU's registers.
  [[nodiscard]] double waves(const RowTile& tile) const {
    return static_cast<double>(problem_.rows * problem_.length) / (1024.0 * sms_ * tile.elements());
  }

  [[nodiscard]] bool can_use(const RowTile& tile) const {
    const bool holds_row = threads_for(tile) <= 32 * cuda::kMaxTeamWarps * max_blocks_;
    return has_kernel(problem_.operation, tile) && has_whole_chunks(problem_, tile.width) &&
           (holds_row || problem_.operation == RowOperation::activate);
  }

  [[nodiscard]] RowTile choose_tile() const {
    if (problem_.works_in_f64) return cuda::kF64Tile;
    // Latency sets the time of a few rows, so each thread should do little. And a fat tile would leave a
    // short row too few lanes to fill a load's sectors.
    const int short_row = can_use(cuda::kFatHalfTile) ? 16 : 128;
    const bool is_small =
        waves(cuda::kThinTile) <= (problem_.residual.exists() ? 1 : 0.5) || problem_.length <= short_row;
    if (is_small && can_use(cuda::kThinTile)) return cuda::kThinTile;
    for (const RowTile& tile : {cuda::kFatHalfTile, cuda::kFatTile, cuda::kThinTile, cuda::kOddTile}) {
      if (can_use(tile)) return tile;
    }
    return cuda::kStridedTile;
  }

  // Several blocks fit on an SM if they are small, and one's loads overlap another's arithmetic.
  void spread(RowsPlan& plan, std::int64_t wanted_warps) const {
    const int most = std::min(cuda::kMaxTeamWarps * max_blocks_, cuda::kWarpsPerLane * plan.lanes);
    const auto warps = static_cast<int>(std::min<std::int64_t>(wanted_warps, most));
    int block_warps = kSmallBlockWarps;
    // For a few rows a cluster only pays if it brings idle SMs.
    if (plan.tile == cuda::kThinTile && warps <= 16) block_warps = 16;
    if (plan.tile == cuda::kThinTile && problem_.rows * warps <= 4 * sms_) block_warps = 4;
    plan.blocks = warps <= kSmallBlockWarps ? 1 : power_of_two(ceil_div(warps, block_warps), max_blocks_);
    plan.warps = ceil_div(warps, plan.blocks);
  }

  const RowsProblem& problem_;
  int sms_;
  int max_blocks_;
};

}  // namespace

RowsPlan plan_rows(const RowsProblem& problem, const Gpu& gpu) { return RowsPlanner(problem, gpu).plan(); }

}  // namespace repro::core
