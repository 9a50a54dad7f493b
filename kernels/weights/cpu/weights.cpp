#include "kernels/weights/cpu/weights.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/gemm/cpu/ordered_gemm.hpp"
#include "kernels/indices.hpp"
#include "kernels/weights/decoding.hpp"
#include "kernels/weights/packing.hpp"

namespace repro::cpu {

void pack_weights(const weights::PackProblem& problem, ThreadPool& pool) {
  const weights::Layout& layout = problem.layout;
  pool.run(layout.count * layout.strips, [&](std::int64_t strip, int /*thread*/) {
    for (std::int64_t tile = 0; tile < layout.tiles_in_strip; ++tile)
      weights::TilePacker(problem, strip * layout.tiles_in_strip + tile, 0, 1).pack();
  });
}

void decode_weights(const weights::DecodeProblem& problem, Target /*target*/, ThreadPool& pool) {
  const weights::Layout& layout = problem.weights.layout;
  pool.run(problem.rows, [&](std::int64_t place, int /*thread*/) {
    const std::int64_t row = problem.has_indices ? load_index(problem.indices, place) : place;
    const bool exists = row >= 0 && row < layout.count * layout.rows;
    for (std::int64_t k = 0; k < layout.cols; ++k) {
      const double value = exists ? decoded(problem.weights, row / layout.rows, row % layout.rows, k) : 0;
      arith::store_bits(problem.out.data, problem.out.dtype, problem.out.index(place, k),
                        arith::round_to_bits(value, problem.out.dtype));
    }
  });
}

void multiply_decoded(const weights::ProductProblem& problem, Target target, ThreadPool& pool) {
  const weights::Layout& layout = problem.weights.layout;
  std::vector<std::uint16_t> plain(layout.count * layout.rows * layout.cols);
  const DType dtype = problem.gemm.a.dtype;
  decode_weights(
      {problem.weights, layout.count * layout.rows, false, false, {}, {plain.data(), dtype, layout.cols, 1}},
      target, pool);
  GemmProblem gemm = problem.gemm;
  gemm.b = {plain.data(), dtype, layout.cols, 1, {2 * layout.rows * layout.cols}};
  ordered_gemm(gemm, target, pool);
}

}  // namespace repro::cpu
