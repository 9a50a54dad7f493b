// The order in which blocks take a GEMM's tiles and parts.
#pragma once

#include <cstdint>

#include "kernels/cuda/gemm_plan.hpp"

namespace repro::cuda {

// One part of one cluster's tiles.
struct Work {
  std::uint32_t down;
  std::uint32_t across;
  std::uint32_t part;
};

struct Schedule {
  Schedule() = default;
  Schedule(const GemmProblem& problem, const GemmPlan& plan)
      : down(arith::ceil_div<std::int64_t>(problem.out.rows, std::int64_t{plan.rows} * plan.cluster_down)),
        across(arith::ceil_div<std::int64_t>(problem.out.cols, std::int64_t{plan.width} * plan.cluster_across)),
        parts(plan.parts),
        total(down * across * parts),
        band(plan.group),
        k(problem.k),
        leaves(problem.leaves),
        leaves_per_part(plan.leaves_per_part) {}

  // Work sweeps a band of rows from side to side and the next band back, so that the tiles in flight share
  // operands in L2.
  [[nodiscard]] REPRO_HOST_DEVICE Work work(std::uint32_t index) const {
    const std::uint32_t tile = index / parts;
    const std::uint32_t band_index = tile / (band * across);
    const std::uint32_t in_band = tile - band_index * band * across;
    const std::uint32_t rows_left = down - band_index * band;
    const std::uint32_t height = rows_left < band ? rows_left : band;
    const std::uint32_t column = in_band / height;
    return {band_index * band + in_band - column * height, band_index % 2 == 0 ? column : across - 1 - column,
            index - tile * parts};
  }

  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t first_leaf(std::uint32_t part) const {
    const std::int64_t leaf = part * leaves_per_part;
    return leaf < leaves.count ? leaf : leaves.count;
  }

  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t first_k(std::int64_t leaf) const {
    return leaf < leaves.count ? leaf * leaves.length : k;
  }

  std::uint32_t down = 0;
  std::uint32_t across = 0;
  std::uint32_t parts = 0;
  std::uint32_t total = 0;
  std::uint32_t band = 0;
  std::int64_t k = 0;
  arith::Leaves leaves;
  std::int64_t leaves_per_part = 0;
};

}  // namespace repro::cuda
