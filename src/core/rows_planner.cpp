#include "src/core/rows_planner.hpp"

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

class RowsPlanner {
 public:
  RowsPlanner(const RowsProblem& problem, const Gpu& gpu)
      : problem_(problem), sms_(gpu.sms), max_blocks_(gpu.capability >= 90 ? cuda::kMaxTeamBlocks : 1) {}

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
    if (tile.width == 1 && problem_.rows_interleave()) {
      const bool fills_gpu = problem_.rows >= 32 * kSmallBlockWarps * sms_ || threads <= cuda::kWarpsPerLane;
      plan.lanes = std::min(plan.lanes, 32 / power_of_two(problem_.matrix_rows, fills_gpu ? 32 : 8));
    }
    spread(plan, ceil_div<std::int64_t>(threads, plan.lanes));
    plan.prefetches = is_small();
    return plan;
  }

 private:
  static constexpr int kSmallBlockWarps = 8;

  [[nodiscard]] std::int64_t threads_for(const RowTile& tile) const {
    return std::max<std::int64_t>(ceil_div<std::int64_t>(problem_.length, tile.elements()), 1);
  }

  // Latency then sets the time, so each thread should do little.
  [[nodiscard]] bool is_small() const {
    return problem_.rows * problem_.length <= std::int64_t{sms_} * 1024 * cuda::kThinTile.elements();
  }

  [[nodiscard]] RowTile choose_tile() const {
    if (problem_.works_in_f64) return cuda::kF64Tile;
    if (!has_whole_chunks(problem_, cuda::kThinTile.width)) return cuda::kStridedTile;
    if (problem_.operation == RowOperation::activate) return cuda::kThinTile;
    const auto holds_row = [&](const RowTile& tile) {
      return threads_for(tile) <= 32 * cuda::kMaxTeamWarps * max_blocks_;
    };
    if ((is_small() || problem_.length <= 32) && holds_row(cuda::kThinTile)) return cuda::kThinTile;
    if (!holds_row(cuda::kFatTile)) return cuda::kStridedTile;
    return has_whole_chunks(problem_, cuda::kFatHalfTile.width) ? cuda::kFatHalfTile : cuda::kFatTile;
  }

  // Several blocks fit on an SM if they are small, and one's loads overlap another's arithmetic.
  void spread(RowsPlan& plan, std::int64_t wanted_warps) const {
    const int most = std::min(cuda::kMaxTeamWarps * max_blocks_, cuda::kWarpsPerLane * plan.lanes);
    const auto warps = static_cast<int>(std::min<std::int64_t>(wanted_warps, most));
    plan.blocks = power_of_two(ceil_div(warps, 2 * kSmallBlockWarps), max_blocks_);
    plan.warps = ceil_div(warps, plan.blocks);
  }

  const RowsProblem& problem_;
  int sms_;
  int max_blocks_;
};

}  // namespace

RowsPlan plan_rows(const RowsProblem& problem, const Gpu& gpu) { return RowsPlanner(problem, gpu).plan(); }

}  // namespace repro::core
