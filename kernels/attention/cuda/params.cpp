#include "kernels/attention/cuda/params.hpp"

#include <algorithm>

namespace repro::cuda {
namespace {

TileGrid make_grid(const AttentionProblem& problem, TileGrid grid, std::int64_t section_lanes) {
  const bool packed = (grid.of_keys ? problem.key_starts : problem.query_starts).data != nullptr;
  const int tokens = grid.of_keys ? problem.key_tokens : problem.query_tokens;
  grid.head_groups = (grid.of_keys ? problem.key_heads : problem.heads) / grid.heads;
  grid.lanes = grid.head_groups * (packed ? 1 : problem.sequences);
  // Each packed sequence may end in a tile that is not full.
  grid.tiles = packed ? tokens / grid.tokens + problem.sequences : arith::ceil_div(tokens, grid.tokens);
  if (problem.sequences == 0) grid.tiles = 0;
  grid.section_lanes = static_cast<int>(std::clamp<std::int64_t>(section_lanes, 1, std::max(grid.lanes, 1)));
  grid.by_heads = Divisor(grid.heads);
  return grid;
}

}  // namespace

TileGrid query_tiles(const AttentionProblem& problem, int rows, int decoded_queries) {
  constexpr int kMostHeads = 16;
  const int heads = heads_together(problem, kMostHeads);
  return make_grid(problem, {.heads = heads, .tokens = rows / heads, .decoded_queries = decoded_queries},
                   heads_in_l2(problem, problem.most_keys) * (problem.group() / heads));
}

TileGrid key_tiles(const AttentionProblem& problem, int rows) {
  return make_grid(problem, {.of_keys = true, .tokens = rows},
                   heads_in_l2(problem, problem.query_tokens) / std::max(problem.group(), 1));
}

TileGrid mask_rows(const AttentionProblem& problem) {
  return make_grid(problem, {.heads = problem.masks_by_head() ? 1 : std::max(problem.heads, 1)}, 1);
}

cudaError_t load_sized_kernels(std::initializer_list<SizedKernel> kernels) {
  for (const SizedKernel& kernel : kernels) {
    const cudaError_t status = load_kernels({kernel.function}, kernel.shared_bytes);
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

}  // namespace repro::cuda
