// Hopper's kernel's parameter, with the tensor maps that describe its operands to the copy engine.
#pragma once

#include <cuda.h>

#include "kernels/gemm/cuda/common/launch.hpp"
#include "kernels/gemm/cuda/common/schedule.hpp"

namespace repro::cuda {

// Boxes read zeros past the end of k, and zeros change no block's result.
struct OperandMaps {
  CUtensorMap stage;  // a box is a whole stage of a k-major tile, or of one chunk of an mn-major tile
  CUtensorMap slab;   // a box is one slab of that, for a part's last stage
};

// The copy engine takes several times as long over a line outside the matrix as over one inside. So a matrix
// smaller than the tile loads only its own rows, and a tile at the edge moves back to overlap its neighbour,
// unless that may belong to another group.
struct OperandTile {
  int rows = 0;
  int loaded_rows = 0;
  int last_start = 0;
  int slab_limit = 0;             // where the `stage` map ends
  std::uint8_t chunk = 0;         // zero if k-major
  std::uint8_t sharers = 1;       // blocks of a cluster that need the same tile
  std::uint8_t sharer_ranks = 1;  // a bit for each of those of the cluster's first block
  bool evict_first = false;
  Divisor repeat = {};  // zero if the map has one matrix

  [[nodiscard]] REPRO_HOST_DEVICE int first_loaded(int first_own_row) const {
    return first_own_row < last_start ? first_own_row : last_start;
  }
};

// The first slabs of the operand with more rows, which is the likelier to come from DRAM. They are cut into
// pieces of 128 bytes, numbered along the operand's lines.
struct Prefetch {
  const std::byte* data;
  std::int64_t line_bytes;
  Divisor line_pieces;
  int rows;
  int slabs;
  bool of_a;
  bool k_major;
};

struct OperandScales {
  Scales scales;
  Divisor repeat;

  [[nodiscard]] REPRO_HOST_DEVICE Scales of(std::uint32_t product) const {
    return scales.from(repeat.quotient(product));
  }
};

// What a block needs for its first load comes first, in few lines of the constant cache.
struct Sm90Params {
  Schedule<std::uint32_t> schedule;
  OperandTile tiles[2];  // a's, then b's
  std::uint8_t cluster_down;
  std::uint8_t cluster_across;
  std::uint8_t cluster_down_log2;
  std::uint8_t cluster_size_log2;
  int stages;
  unsigned fill_for_next_grid;  // of the stages, counted from 1
  int staging_bytes;
  int round_bytes;  // of the staging, which bulk stores use at a time
  int staged_levels;
  int spilled_levels;
  DType inputs[2];
  bool bulk_stores;
  bool turned_stores;  // a kind of those
  bool piece_stores;
  bool block_scales;
  bool scales_after_tree;
  bool waits_early;  // for the earlier grid: the block may touch memory before a stage arrives
  Prefetch prefetch;
  Output out;
  void* spill;
  Groups groups;
  OperandScales scales[2];
  OutputModuli moduli;
  OperandMaps maps[2];
  CUtensorMap c_map;
};

cudaError_t make_sm90_params(const GemmProblem& problem, const GemmPlan& plan, void* spill,
                             Sm90Params& params);

// Whether the call, turned as the plan has it, is a linear layer and no more: bf16 or block-scaled e4m3 with
// k-major operands, one run, and sums that go to bf16 as they are.
bool is_plain_layer(const GemmProblem& problem, const Sm90Params& params);

struct TileKernels {
  const void* general = nullptr;
  const void* plain = nullptr;  // the general one again, if the tile has no other
};

// Each family is compiled in a file of its own.
template <Family kFamily>
TileKernels sm90_kernels(int tile);
TileKernels hopper_kernels_for(int tile);  // of any family

}  // namespace repro::cuda
