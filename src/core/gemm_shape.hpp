// All that a GPU plan depends on, besides the GPU and its scratch.
#pragma once

#include <cstdlib>

#include "kernels/cuda/layout.hpp"

namespace repro::core {

struct GemmShape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  arith::Leaves leaves;
  cuda::Layout a = cuda::Layout::k_major;
  cuda::Layout b = cuda::Layout::k_major;
  int output_bytes = 2;             // of one element
  bool rows_are_contiguous = true;  // of the output, or more so than its columns
  bool bulk_stores = false;
  bool bulk_stores_if_swapped = false;

  bool operator==(const GemmShape&) const = default;

  [[nodiscard]] GemmShape swapped() const {
    return {n, m, k, leaves, b, a, output_bytes, !rows_are_contiguous, bulk_stores_if_swapped, bulk_stores};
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
          std::abs(out.c.col_stride) <= std::abs(out.c.row_stride),
          cuda::takes_bulk_stores(out),
          cuda::takes_bulk_stores(out.transposed())};
}

}  // namespace repro::core
