// The sizes that an exact GEMM's plan and its kernels must agree on.
#pragma once

#include "kernels/gemm/problem.hpp"

namespace repro::cuda {

// Groups share their rows; the products of a batch each have their own.
REPRO_HOST_DEVICE std::int64_t output_lines(const GemmProblem& problem, std::int64_t products,
                                            std::int64_t rows) {
  return problem.groups.exist() ? rows : products * rows;
}

REPRO_HOST_DEVICE std::int64_t output_lines(const GemmProblem& problem) {
  return output_lines(problem, problem.products, problem.out.rows);
}

// A tile on the f64 tensor cores. Its columns run along the output's shorter side.
inline constexpr int kF64TileSide = 32;
constexpr int f64_tile_cols(std::int64_t shorter_side) { return shorter_side <= 16 ? 8 : kF64TileSide; }

}  // namespace repro::cuda
