#include "kernels/cpu/exact_gemm.hpp"

#include "kernels/cpu/tiling.hpp"
#include "kernels/exact_output.hpp"

namespace repro::cpu {
namespace {

detail::Term<53> term_at(const Operand& operand, std::int64_t row, std::int64_t k) {
  const std::int64_t index = row * operand.row_stride + k * operand.k_stride;
  return detail::term_of(operand.dtype == DType::f64
                             ? static_cast<const double*>(operand.data)[index]
                             : arith::load_element(operand.data, operand.dtype, index));
}

}  // namespace

std::int64_t exact_gemm(const GemmProblem& problem, const Target& /*target*/, ThreadPool& pool) {
  const Tiling tiling(problem, pool.threads());
  std::atomic<std::int64_t> recomputed = 0;
  pool.run(tiling.tiles(), [&](std::int64_t index, int /*thread*/) {
    const GemmProblem tile = tiling.tile(index);
    for (std::int64_t row = 0; row < tile.out.rows; ++row) {
      for (std::int64_t col = 0; col < tile.out.cols; ++col) {
        ExactSum sum{};
        for (std::int64_t k = 0; k < tile.k; ++k) sum.add(term_at(tile.a, row, k) * term_at(tile.b, col, k));
        ScaledSum room;
        exact_output_at(tile.out, row, col).finish_exact(0, sum, room);
      }
    }
    recomputed += tile.out.rows * tile.out.cols;
  });
  return recomputed;
}

}  // namespace repro::cpu
