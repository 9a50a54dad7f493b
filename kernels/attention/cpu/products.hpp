// Attention's products, by GEMM's chains.
#pragma once

#include <optional>

#include "kernels/attention/problem.hpp"
#include "kernels/cpu/thread_memory.hpp"
#include "kernels/gemm/cpu/kernels.hpp"

namespace repro::cpu {

inline Slab transposed(const Slab& slab) {
  return {slab.data, slab.dtype, slab.element_bytes, slab.k_stride, slab.row_stride, slab.depth, slab.rows};
}

template <class Real>
class Products {
 public:
  Products(const AttentionProblem& problem, Target target, int most_rows, Pieces& memory)
      : kernels_(kernels_for<ChainKernels>(target)),
        panels_(
            memory.take<Real>((arith::round_up(most_rows, kStripRows) + kMostCols) * kIeeeDepth * 3 / 2)) {
    const DType dtype = problem.queries.dtype;
    if (problem.uses_tensor_cores()) core_ = arith::tensor_core(dtype, dtype, problem.arithmetic);
  }

  // Continues the chain of each row of a with each row of b.
  void add(const Slab& a, const Slab& b, const Sums<Real>& sums) const {
    for (int col = 0; col < b.rows; col += kMostCols) {
      for (int k = 0; k < a.depth; k += kIeeeDepth) {
        advance(part_of(a, 0, a.rows, k), part_of(b, col, kMostCols, k), {sums.data + col, sums.stride});
      }
    }
  }

 private:
  static constexpr int kMostCols = 256;

  static Slab part_of(Slab slab, int row, int most_rows, int k) {
    slab.data += row * slab.row_stride + k * slab.k_stride;
    slab.rows = std::min(slab.rows - row, most_rows);
    slab.depth = std::min(slab.depth - k, kIeeeDepth);
    return slab;
  }

  void advance(const Slab& a, const Slab& b, const Sums<Real>& sums) const {
    if constexpr (sizeof(Real) == 8) {
      kernels_.cached_f64(a, b, sums, panels_);
    } else {
      core_ ? kernels_.replay(a, b, sums, panels_, *core_) : kernels_.cached_f32(a, b, sums, panels_);
    }
  }

  const ChainKernels& kernels_;
  Real* panels_;
  std::optional<arith::TensorCore> core_;
};

}  // namespace repro::cpu
