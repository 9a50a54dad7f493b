#include "kernels/weights/cpu/weights.hpp"

#include <algorithm>

#include "kernels/gemm/cpu/ordered_gemm.hpp"
#include "kernels/indices.hpp"
#include "kernels/weights/cpu/row_decoder.hpp"
#include "kernels/weights/packing.hpp"

namespace repro::cpu {

void pack_weights(const weights::PackProblem& problem, ThreadPool& pool) {
  const weights::Layout& layout = problem.layout;
  pool.run(layout.count * layout.strips, [&](std::int64_t strip, int /*thread*/) {
    for (std::int64_t tile = 0; tile < layout.tiles_in_strip; ++tile)
      weights::TilePacker(problem, strip * layout.tiles_in_strip + tile, 0, 1).pack();
  });
}

void decode_weights(const weights::DecodeProblem& problem, Target target, ThreadPool& pool) {
  // Worth waking a thread for.
  constexpr std::int64_t kWeightsInTask = 1 << 17;
  const weights::Layout& layout = problem.weights.layout;
  const RowDecoder decoder(problem.weights, target);
  const std::int64_t task_rows = arith::ceil_div(kWeightsInTask, layout.cols);
  pool.run(arith::ceil_div(problem.rows, task_rows), [&](std::int64_t task, int /*thread*/) {
    const std::int64_t end = std::min(problem.rows, (task + 1) * task_rows);
    for (std::int64_t place = task * task_rows; place < end; ++place) {
      const std::int64_t row = problem.has_indices ? load_index(problem.indices, place) : place;
      if (row >= 0 && row < layout.count * layout.rows) {
        decoder.decode(row / layout.rows, row % layout.rows, 0,
                       line_of<void>(problem.out, place, 0, static_cast<int>(layout.cols)));
        continue;
      }
      for (std::int64_t k = 0; k < layout.cols; ++k)
        arith::store_bits(problem.out.data, problem.out.dtype, problem.out.index(place, k), 0);
    }
  });
}

void multiply_decoded(const weights::ProductProblem& problem, Target target, ThreadPool& pool) {
  const RowDecoder decoder(problem.weights, target);
  const DType dtype = problem.gemm.a.dtype;
  const auto decode = [&](const SlabOfB& slab) {
    for (int row = 0; row < slab.rows; ++row)
      decoder.decode(slab.product, slab.first_row + row, slab.first_k,
                     {slab.data + row * slab.depth, dtype, 2, slab.depth});
  };
  ordered_gemm(problem.gemm, target, pool, std::cref(decode));
}

}  // namespace repro::cpu
