#pragma once

#include "kernels/gemm/cpu/kernels.hpp"

namespace repro::cpu {

// GemmProblem::finish for `count` sums of a row from `first_col` on, a step at a time. `values` has room for
// them, padded to kStripRows.
template <class Sum, class Real>
void finish_line(const GemmProblem& problem, Target target, std::int64_t row, std::int64_t first_col,
                 int count, const Sum* sums, Real* values) {
  const Output& out = problem.out;
  if (out.c.dtype == DType::i32) {
    for (int i = 0; i < count; ++i) problem.finish(row, first_col + i, sums[i]);
    return;
  }
  const arith::Epilogue<Real> epilogue = out.epilogue_in<Real>();
  // The root is -0 only if every run is, so it alone needs turning into +0.
  const auto root = [&](int i) { return static_cast<Real>(sums[i]) + 0; };
  if (problem.scales_after_tree()) {
    const float scale_a = problem.a.scales.at(row);
    for (int i = 0; i < count; ++i) {
      values[i] = epilogue.alpha *
                  arith::scale_sum(static_cast<float>(root(i)), scale_a, problem.b.scales.at(first_col + i));
    }
  } else {
    for (int i = 0; i < count; ++i) values[i] = epilogue.alpha * root(i);
  }
  const auto& kernels = kernels_for<LineKernels<Real>>(target);
  if (epilogue.reads_c())
    kernels.add_multiple(epilogue.beta, line_of<const void>(out.c, row, first_col, count), values);
  if (epilogue.has_bias)
    kernels.add_multiple(1, line_of<const void>(out.bias, row, first_col, count), values);
  kernels.store(values, line_of<void>(out.c, row, first_col, count));
}

}  // namespace repro::cpu
