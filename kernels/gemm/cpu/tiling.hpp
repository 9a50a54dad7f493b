// How a GEMM's outputs are divided into tasks for threads.
#pragma once

#include <climits>
#include <vector>

#include "kernels/gemm/problem.hpp"

namespace repro::cpu {

constexpr bool is_replay(Family family) { return traits(family).is_replay; }

class Tiling {
 public:
  // `max_side` is a multiple of kStripRows.
  Tiling(const GemmProblem& problem, int threads, int max_side = INT_MAX);

  // Of the largest tile.
  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int cols() const { return cols_; }

  // The memory for such a tile, counted in sums: a row of them, all of them, and the panels of an ieee
  // kernel.
  [[nodiscard]] int sums_stride() const;
  [[nodiscard]] std::size_t sums() const { return static_cast<std::size_t>(rows_) * sums_stride(); }
  [[nodiscard]] int ieee_panels(int sum_bytes) const;

  [[nodiscard]] std::int64_t tiles() const { return tiles_; }
  // If so, a tile's a and its rows are the call's b and its columns.
  [[nodiscard]] bool is_swapped() const { return is_swapped_; }
  [[nodiscard]] Window window(std::int64_t index) const;
  // As a problem of one product.
  [[nodiscard]] GemmProblem tile(std::int64_t index) const;

 private:
  struct Group {
    Window window;
    std::int64_t first_tile;
  };

  void find_groups();
  void choose_sides(std::int64_t rows, std::int64_t cols, std::int64_t products, int threads,
                    std::int64_t limit);
  [[nodiscard]] std::int64_t tiles_in(const Window& window) const;

  GemmProblem problem_;        // swapped, if that is faster
  std::vector<Group> groups_;  // that are not empty
  bool is_swapped_ = false;
  int rows_ = 0;
  int cols_ = 0;
  std::int64_t tiles_ = 0;
};

}  // namespace repro::cpu
