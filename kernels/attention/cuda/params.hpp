// What every attention kernel is given.
#pragma once

#include "kernels/attention/cuda/plan.hpp"
#include "kernels/cuda/divisor.hpp"
#include "kernels/cuda/launch.hpp"

namespace repro::cuda {

// Cuts each sequence's queries, or its keys, into tiles. A *lane* of the grid is one sequence with some
// heads, or for packed tokens all sequences with those heads.
struct TileGrid {
  [[nodiscard]] REPRO_HOST_DEVICE int count() const { return lanes * tiles; }

  bool of_keys = false;
  int heads = 1;   // in a tile. Its row r is token r / heads, and head r % heads.
  int tokens = 1;  // in a tile
  int head_groups = 1;
  int lanes = 0;
  int tiles = 0;  // in a lane
  // Lanes go through L2 so many at a time, their longest tiles first.
  int section_lanes = 1;
  // Sequences with no more queries have no tiles.
  int decoded_queries = 0;
  Divisor by_heads = {};
};

TileGrid query_tiles(const AttentionProblem& problem, int rows, int decoded_queries = 0);
TileGrid key_tiles(const AttentionProblem& problem, int rows);
// A tile for each query, with the heads that share its mask.
TileGrid mask_rows(const AttentionProblem& problem);

struct AttentionParams {
  AttentionProblem problem;
  AttentionScratch scratch;
  AttentionPlan plan;
  TileGrid grid;
  int most_shared_bytes = 0;  // that a block may have
  bool has_tma = false;
  bool is_turing = false;
};

struct BackwardParams : AttentionParams {
  GradientViews gradients;
};

// Each queues its part of a call, and sets the grid that it needs.
cudaError_t launch_survey(AttentionParams params, const Queue& queue);
cudaError_t launch_decoding(AttentionParams common, const Queue& queue);
cudaError_t launch_portable_attention(AttentionParams params, const Queue& queue);
cudaError_t launch_hopper_attention(AttentionParams common, const Queue& queue);
cudaError_t launch_any_order_tiles(AttentionParams params, const Queue& queue);
cudaError_t launch_any_order_decoding(AttentionParams params, const Queue& queue);
cudaError_t launch_row_constants(BackwardParams params, const Queue& queue);
cudaError_t launch_portable_backward(BackwardParams params, const Queue& queue);
cudaError_t launch_hopper_backward(BackwardParams common, const Queue& queue);
cudaError_t launch_cache_write(const CacheProblem& problem, const Queue& queue);

cudaError_t prepare_survey();
cudaError_t prepare_decoding(int shared_bytes_per_block);
cudaError_t prepare_portable_attention(bool is_turing);
cudaError_t prepare_hopper_attention();
cudaError_t prepare_any_order_tiles(bool is_turing);
cudaError_t prepare_any_order_decoding();
cudaError_t prepare_portable_backward(bool is_turing);
cudaError_t prepare_hopper_backward();
cudaError_t prepare_cache_write();

struct SizedKernel {
  const void* function;
  int shared_bytes;
};

// Loads them, and lets them have their shared memory.
cudaError_t load_sized_kernels(std::initializer_list<SizedKernel> kernels);

}  // namespace repro::cuda
