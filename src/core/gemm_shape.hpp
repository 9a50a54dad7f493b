// All that a GPU plan depends on, besides the GPU and its scratch.
#pragma once

#include <algorithm>

#include "kernels/cuda/gemm_plan.hpp"
#include "kernels/cuda/layout.hpp"

namespace repro::core {

struct GemmShape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  arith::Leaves leaves;
  cuda::Layout a = cuda::Layout::k_major;
  cuda::Layout b = cuda::Layout::k_major;
  int output_bytes = 2;  // of one element
  bool bulk_stores = false;
  bool bulk_stores_if_swapped = false;

  bool operator==(const GemmShape&) const = default;

  [[nodiscard]] GemmShape swapped() const {
    return {n, m, k, leaves, b, a, output_bytes, bulk_stores_if_swapped, bulk_stores};
  }
};

inline GemmShape shape_of(const GemmProblem& problem) {
  const Output& out = problem.out;
  return {out.rows,
          out.cols,
          problem.k,
          problem.leaves,
          cuda::layout_of(problem.a),
          cuda::layout_of(problem.b),
          size_of(out.c.dtype),
          cuda::takes_bulk_stores(out),
          cuda::takes_bulk_stores(out.transposed())};
}

// For a shape turned as the plan has it. A cluster's tiles count as one.
inline std::int64_t count_tiles(const GemmShape& shape, const cuda::GemmPlan& plan) {
  return arith::ceil_div(shape.m, std::int64_t{plan.rows} * plan.cluster_down) *
         arith::ceil_div(shape.n, std::int64_t{plan.width} * plan.cluster_across);
}

// The k of one part. The last may have fewer.
inline std::int64_t part_depth(const GemmShape& shape, const cuda::GemmPlan& plan) {
  return std::min(shape.k, plan.leaves_per_part * shape.leaves.length);
}

}  // namespace repro::core
