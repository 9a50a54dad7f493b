// How a GEMM's outputs are divided into tasks for threads.
#pragma once

#include <vector>

#include "kernels/problem.hpp"

namespace repro::cpu {

constexpr bool is_replay(Family family) { return family <= Family::fp8; }

class Tiling {
 public:
  Tiling(const GemmProblem& problem, int threads);

  // Of the largest tile.
  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int cols() const { return cols_; }

  [[nodiscard]] std::int64_t tiles() const { return tiles_; }
  // As a problem of one product.
  [[nodiscard]] GemmProblem tile(std::int64_t index) const;

 private:
  struct Group {
    Window window;
    std::int64_t first_tile;
  };

  void find_groups();
  void choose_sides(std::int64_t rows, std::int64_t cols, std::int64_t products, int threads);
  [[nodiscard]] std::int64_t tiles_in(const Window& window) const;

  GemmProblem problem_;        // swapped, if that is faster
  std::vector<Group> groups_;  // that are not empty
  int rows_ = 0;
  int cols_ = 0;
  std::int64_t tiles_ = 0;
};

}  // namespace repro::cpu
