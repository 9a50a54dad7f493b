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
  decode_weights({problem.weights, layout.count * layout.rows, false, false, {}, {plain.data(), dtype, layout.cols, 1}},
                 target, pool);
  GemmProblem gemm = problem.gemm;
  gemm.b = {plain.data(), dtype, layout.cols, 1, {2 * layout.rows * layout.cols}};
  ordered_gemm(gemm, target, pool);
}

void multiply_blocks(const weights::ProductProblem& problem, Target /*target*/, ThreadPool& pool) {
  const GemmProblem& gemm = problem.gemm;
  const weights::Layout& layout = problem.weights.layout;
  const int depth = layout.tile_depth;
  std::vector<int> codes(gemm.k);
  std::vector<float> units(gemm.k / depth);
  for (std::int64_t product = 0, row = 0; product < gemm.products; ++product) {
    const Output out = gemm.out.at(product);
    for (const auto end = gemm.groups.exist() ? gemm.groups.end_of(product, row, out.rows) : out.rows; row < end; ++row) {
      const auto x = [&](std::int64_t k) {
        return arith::load_element(gemm.a.data, gemm.a.dtype, row * gemm.a.row_stride + k * gemm.a.k_stride);
      };
      for (std::int64_t first = 0; first < gemm.k; first += depth) {
        std::uint32_t greatest = 0;
        for (int i = 0; i < depth; ++i)
          greatest = std::max(greatest, std::bit_cast<std::uint32_t>(x(first + i)) & ~arith::kF32Sign);
        units[first / depth] = weights::activation_unit(greatest);
        for (int i = 0; i < depth; ++i) codes[first + i] = weights::activation_code(x(first + i), units[first / depth]);
      }
      pool.run(out.cols, [&](std::int64_t col, int /*thread*/) {
        float waiting[64];
        float sum = 0;
        for (std::int64_t run = 0; run < gemm.runs.count; ++run) {
          sum = 0;
          float part = 0;
          for (auto k = gemm.runs.first_k(run); k < gemm.runs.first_k(run + 1); k += depth) {
            const weights::Block block(layout.format, problem.weights.tile(product, col / 16, k / depth),
                                       static_cast<int>(col % 16));
            int dot = 0;
            int minimums = 0;
            for (int i = 0; i < depth; ++i) {
              dot += block.factor(i) * block.code(i) * codes[k + i];
              if (block.has_minimums()) minimums += block.minimum(i) * codes[k + i];
            }
            const float unit = units[k / depth];
            const auto real = static_cast<float>(dot);
            part = depth == weights::kSubBlock ? weights::add_block(part, block.scale(), unit, real)
                   : block.has_minimums() ? weights::part_of_block(block.scale(), real, block.minimum_scale(), static_cast<float>(minimums), unit)
                                          : weights::part_of_block(block.scale(), real, unit);
            if ((k + depth) % weights::kPartDepth == 0 || k + depth == gemm.k) sum += std::exchange(part, 0);
          }
          const arith::TreeStep step = arith::tree_step(run, gemm.runs.count);
          for (auto levels = step.add_levels; levels != 0; levels &= levels - 1) sum += waiting[std::countr_zero(levels)];
          if (step.park_level != 0) waiting[std::countr_zero(step.park_level)] = sum;
        }
        out.finish(row, col, sum);
      });
    }
  }
}

}  // namespace repro::cpu
