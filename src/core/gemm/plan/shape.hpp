// All that a GPU plan depends on, besides the GPU and its scratch.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/gemm/cuda/common/layout.hpp"
#include "kernels/gemm/cuda/common/plan.hpp"

namespace repro::core {

struct GemmShape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  arith::Runs runs;
  cuda::Layout a = cuda::Layout::k_major;
  cuda::Layout b = cuda::Layout::k_major;
  int output_bytes = 2;  // of one element
  bool bulk_stores = false;
  bool bulk_stores_if_swapped = false;

  Family family = Family::half;
  // With block scales, the rows of a and of b that one factor covers. Else zeros.
  std::array<std::int64_t, 2> scale_spans = {};
  // Of a grouped problem, these are the groups that can have rows, and m is what most of them stay below.
  std::int64_t products = 1;
  bool grouped = false;
  bool turned_stores = false;             // whichever way has no bulk stores has these
  std::array<bool, 2> straddles = {};     // a's lines, and b's
  std::array<bool, 2> piece_stores = {};  // as it is, and if swapped
  bool reads_c = false;
  bool widens = false;  // an operand is narrower than its family's elements

  bool operator==(const GemmShape&) const = default;

  [[nodiscard]] GemmShape swapped() const {
    GemmShape turned = *this;
    std::swap(turned.m, turned.n);
    std::swap(turned.a, turned.b);
    std::swap(turned.scale_spans[0], turned.scale_spans[1]);
    std::swap(turned.straddles[0], turned.straddles[1]);
    std::swap(turned.piece_stores[0], turned.piece_stores[1]);
    std::swap(turned.bulk_stores, turned.bulk_stores_if_swapped);
    return turned;
  }

  [[nodiscard]] std::int64_t outputs() const { return products * m * n; }
  [[nodiscard]] int input_bytes() const { return cuda::element_bytes(family); }
  // The tensor-core instructions for this many k.
  [[nodiscard]] std::int64_t steps(std::int64_t depth) const {
    return arith::ceil_div<std::int64_t>(depth * input_bytes(), cuda::kStepBytes);
  }
};

// With its operands as they lie.
inline GemmShape shape_of(const GemmProblem& problem) {
  const Output& out = problem.out;
  const auto span = [&](const Scales& scales) {
    return problem.block_scales ? std::int64_t{1} << (scales.row_stride == 0 ? 62 : scales.row_shift) : 0;
  };
  GemmShape shape{
      out.rows,
      out.cols,
      problem.k,
      problem.runs,
      cuda::layout_of(problem, problem.a),
      cuda::layout_of(problem, problem.b),
      size_of(out.c.dtype),
      cuda::takes_bulk_stores(problem),
      cuda::takes_bulk_stores(problem.swapped()),
      problem.family,
      {span(problem.a.scales), span(problem.b.scales)},
      problem.products,
      problem.groups.exist(),
      cuda::takes_turned_stores(problem) || cuda::takes_turned_stores(problem.swapped()),
      {cuda::straddles_lines(problem.a), cuda::straddles_lines(problem.b)},
      {cuda::takes_piece_stores(problem), cuda::takes_piece_stores(problem.swapped())},
      out.epilogue.reads_c(),
      std::min(size_of(problem.a.dtype), size_of(problem.b.dtype)) < cuda::element_bytes(problem.family)};
  if (shape.grouped) {
    // A router spreads rows about as chance does.
    shape.products = std::min(problem.products, out.rows);
    const double mean = static_cast<double>(out.rows) / static_cast<double>(problem.products);
    shape.m = std::min(out.rows, static_cast<std::int64_t>(std::ceil(mean + 2 * std::sqrt(mean))));
  }
  return shape;
}

// For a shape turned as the plan has it. A cluster's tiles count as one.
inline std::int64_t count_tiles(const GemmShape& shape, const cuda::GemmPlan& plan) {
  return arith::ceil_div(shape.m, std::int64_t{plan.rows} * plan.cluster_down) *
         arith::ceil_div(shape.n, std::int64_t{plan.width} * plan.cluster_across) * shape.products;
}

}  // namespace repro::core
