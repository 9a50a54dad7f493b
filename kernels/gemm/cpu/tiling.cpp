#include "kernels/gemm/cpu/tiling.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "kernels/gemm/cpu/kernels.hpp"

namespace repro::cpu {
namespace {

// Costs count the time of one product in an ieee chain.
constexpr double kReplayedProductCost = 5;
constexpr double kPackedElementCost = 24;
constexpr double kCostOfStartingRuns = 128 * kPackedElementCost;  // of reads, for each k of a tile
constexpr double kCostOfWakingThread = 1e6;
// Threads differ in speed, so the last ends about this many tiles late.
constexpr double kLateTiles = 0.1;

// Columns fill the lanes, so a thin output goes sideways. Any other is stored along its rows if it can be.
bool is_better_swapped(std::int64_t rows, std::int64_t cols, const StridedMatrix<void>& c) {
  if (std::min(rows, cols) < kStripRows) return cols < rows;
  return c.row_stride < c.col_stride;
}

}  // namespace

Tiling::Tiling(const GemmProblem& problem, int threads, int max_side) : problem_(problem) {
  std::int64_t rows = problem.out.rows;
  std::int64_t cols = problem.out.cols;
  std::int64_t products = problem.products;
  if (problem.groups.exist()) {
    find_groups();
    if (groups_.empty()) return;
    // Plan for groups that are all as large as the largest.
    rows = std::ranges::max(groups_, {}, [](const Group& group) { return group.window.rows; }).window.rows;
    products = (groups_.back().window.row + groups_.back().window.rows) / rows;
  }
  if (rows == 0 || cols == 0 || products == 0) return;

  is_swapped_ = is_better_swapped(rows, cols, problem.out.c);
  if (is_swapped_) {
    problem_ = problem.swapped();
    std::swap(rows, cols);
    for (Group& group : groups_) {
      std::swap(group.window.row, group.window.col);
      std::swap(group.window.rows, group.window.cols);
    }
  }
  choose_sides(rows, cols, products, threads, max_side);
  if (groups_.empty()) tiles_ = products * tiles_in({0, 1, 0, rows, 0, cols});
  for (Group& group : groups_) {
    group.first_tile = tiles_;
    tiles_ += tiles_in(group.window);
  }
}

// An odd number of cache lines of f32 spreads a tile's rows over the sets of L1.
int Tiling::sums_stride() const { return arith::round_up(cols_, kStripRows) + kStripRows / 2; }

int Tiling::ieee_panels(int sum_bytes) const {
  const int block = std::min(arith::round_up(cols_, kStripRows) * kIeeeDepth, kIeeeBlockBytes / sum_bytes);
  return std::max(arith::round_up(rows_, kStripRows) * kIeeePitch + block, kThinRows * kThinDepth);
}

void Tiling::find_groups() {
  const Output& out = problem_.out;
  for (std::int64_t group = 0, begin = problem_.groups.first_begin(out.rows); group < problem_.products;
       ++group) {
    const std::int64_t end = problem_.groups.end_of(group, begin, out.rows);
    if (end > begin) groups_.push_back({{group, 1, begin, end - begin, 0, out.cols}, 0});
    begin = end;
  }
}

// Large tiles spread the cost of packing, and small ones keep every thread busy.
void Tiling::choose_sides(std::int64_t rows, std::int64_t cols, std::int64_t products, int threads,
                          std::int64_t limit) {
  const bool replay = is_replay(problem_.family);
  const auto cost_per_k = [&](std::int64_t tile_rows, std::int64_t tile_cols) {
    return static_cast<double>(tile_rows) * static_cast<double>(tile_cols) *
               (replay ? kReplayedProductCost : 1) +
           static_cast<double>(tile_rows + tile_cols) * kPackedElementCost + kCostOfStartingRuns;
  };
  const double cost =
      cost_per_k(rows, cols) * static_cast<double>(problem_.k) * static_cast<double>(products);
  const auto workers = static_cast<std::int64_t>(std::clamp<double>(cost / kCostOfWakingThread, 1, threads));

  // Sums that L2 cannot hold pay off only in long chains.
  const bool short_chains =
      replay || problem_.family == Family::int8 || problem_.runs.longest() <= 2 * kIeeeDepth;
  const std::int64_t max_side = std::min<std::int64_t>(short_chains ? 256 : 1024, limit);
  const std::int64_t max_cols = rows <= kThinRows ? std::min<std::int64_t>(4096, limit) : max_side;
  const std::int64_t row_unit = replay ? kStripRows : 12;  // a multiple of each target's tile
  const std::int64_t least_down = arith::ceil_div(rows, max_side);
  const std::int64_t least_across = arith::ceil_div(cols, max_cols);
  const std::int64_t most_tiles =
      std::max(least_down * least_across, workers == 1 ? 1 : 8 * workers / products);

  double least_time = std::numeric_limits<double>::infinity();
  for (std::int64_t down = least_down; down * least_across <= most_tiles; ++down) {
    for (std::int64_t across = least_across; down * across <= most_tiles; ++across) {
      const std::int64_t tile_rows =
          std::min({rows, limit, arith::round_up(arith::ceil_div(rows, down), row_unit)});
      const std::int64_t tile_cols =
          std::min(cols, arith::round_up<std::int64_t>(arith::ceil_div(cols, across), kStripRows));
      const std::int64_t tiles =
          products * arith::ceil_div(rows, tile_rows) * arith::ceil_div(cols, tile_cols);
      const double time = (static_cast<double>(arith::ceil_div(tiles, workers)) + kLateTiles) *
                          cost_per_k(tile_rows, tile_cols);
      if (time >= least_time) continue;
      least_time = time;
      rows_ = static_cast<int>(tile_rows);
      cols_ = static_cast<int>(tile_cols);
    }
  }
}

std::int64_t Tiling::tiles_in(const Window& window) const {
  return arith::ceil_div<std::int64_t>(window.rows, rows_) *
         arith::ceil_div<std::int64_t>(window.cols, cols_);
}

Window Tiling::window(std::int64_t index) const {
  Window whole{0, 1, 0, problem_.out.rows, 0, problem_.out.cols};
  if (groups_.empty()) {
    whole.product = index / tiles_in(whole);
    index %= tiles_in(whole);
  } else {
    const Group& group = *std::prev(std::ranges::upper_bound(groups_, index, {}, &Group::first_tile));
    whole = group.window;
    index -= group.first_tile;
  }
  const auto down = arith::ceil_div<std::int64_t>(whole.rows, rows_);
  const std::int64_t row = index % down * rows_;
  const std::int64_t col = index / down * cols_;
  return {whole.product,   1,
          whole.row + row, std::min<std::int64_t>(whole.rows - row, rows_),
          whole.col + col, std::min<std::int64_t>(whole.cols - col, cols_)};
}

GemmProblem Tiling::tile(std::int64_t index) const {
  Window place = window(index);
  const std::int64_t product = std::exchange(place.product, 0);
  return problem_.at(product).within(place);
}

}  // namespace repro::cpu
