// The tiles that the GPU kernels are compiled for. No tile changes a bit of any result.
#pragma once

#include <array>
#include <type_traits>

#include "kernels/problem.hpp"

namespace repro::cuda {

// Of an input, in shared memory.
REPRO_HOST_DEVICE constexpr int element_bytes(Family family) {
  if (family == Family::fp8 || family == Family::int8) return 1;
  return family == Family::half ? 2 : family == Family::f64 ? 8 : 4;
}

REPRO_HOST_DEVICE constexpr bool is_ieee(Family family) { return family >= Family::f32; }
REPRO_HOST_DEVICE constexpr int sum_bytes(Family family) { return family == Family::f64 ? 8 : 4; }

// The type of the tree and the epilogue, and that of the chain.
template <Family kFamily>
using RealOf = std::conditional_t<kFamily == Family::f64, double, float>;
template <Family kFamily>
using SumOf = std::conditional_t<kFamily == Family::int8, std::int32_t, RealOf<kFamily>>;

// A warp holds its sums as fragments of this many rows.
inline constexpr int kFragmentRows = 16;
// The least shared memory that a warp needs to rearrange its 4-byte sums for storing.
inline constexpr int kMinStagingBytes = 2048;
// Tiles up to this wide store straight from their registers.
inline constexpr int kMaxDirectWidth = 32;
// A slab is the run of k that fills one 128-byte line of shared memory.
inline constexpr int kSlabLineBytes = 128;
// One tensor-core instruction takes this much of a line.
inline constexpr int kStepBytes = 32;
inline constexpr int kSlabSteps = kSlabLineBytes / kStepBytes;
inline constexpr int kMaxStages = 16;
inline constexpr int kStageBarrierBytes = 16;
// Blocks take tiles in bands of this many clusters, from top to bottom.
inline constexpr int kBandHeight = 8;
// The combining kernel adds at most this many partial sums.
inline constexpr int kMaxParts = 1024;

struct WgmmaTile {
  int warpgroups;       // that multiply; two more warps load, and for fp8 another two
  int row_blocks;       // of 64 rows, for each warpgroup
  int width;            // columns
  int slabs;            // in a stage
  int register_levels;  // of the split tree; higher levels wait in memory
  Family family = Family::half;

  [[nodiscard]] REPRO_HOST_DEVICE constexpr int max_rows() const { return 64 * warpgroups * row_blocks; }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int warps() const { return 4 * warpgroups; }
  // Registers move between whole warpgroups, so a tile that needs the loaders' has a full one.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int threads() const {
    return warpgroups > 1 ? 384 : family == Family::fp8 ? 256 : 192;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int loader_registers() const {
    const int held_sums = width / 2 * (row_blocks * (1 + register_levels) + (family == Family::fp8 ? 1 : 0));
    return held_sums > 160 ? 40 : 56;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int max_blocks_per_sm() const { return warpgroups == 1 ? 2 : 1; }
  // The largest tiles have no registers to spare for the old c.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr bool takes_piece_stores() const {
    return width > kMaxDirectWidth && row_blocks * width <= 288;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int warp_sums() const {
    return row_blocks * kFragmentRows * width;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int stage_bytes(int rows) const {
    return (rows + width) * kSlabLineBytes * slabs;
  }
  // A stage's block scales: for each slab, one for each row and then one for each column.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int scale_bytes() const {
    return family == Family::fp8 ? 4 * (max_rows() + width) * slabs : 0;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int slab_depth() const {
    return kSlabLineBytes / element_bytes(family);
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int step_depth() const {
    return kStepBytes / element_bytes(family);
  }
};

// Each earns its compile time: without it, some measured shapes are several percent slower.
// clang-format off
inline constexpr auto kWgmmaTiles = std::to_array<WgmmaTile>({
    {1, 1, 8, 4, 3},   {1, 1, 8, 8, 3},   {1, 1, 16, 2, 3},  {1, 1, 16, 4, 3},  {1, 1, 32, 2, 3},
    {1, 1, 48, 2, 3},  {1, 1, 64, 2, 2},  {1, 1, 80, 2, 1},  {1, 1, 96, 2, 1},  {1, 1, 96, 1, 1},
    {1, 1, 128, 1, 0}, {2, 1, 64, 2, 3},  {2, 1, 80, 1, 3},  {2, 1, 96, 1, 3},  {2, 1, 128, 1, 2},
    {2, 1, 144, 1, 1}, {2, 1, 160, 1, 1}, {2, 1, 192, 1, 1}, {2, 1, 224, 1, 0}, {2, 1, 256, 1, 0},
    {2, 2, 160, 1, 0}, {2, 2, 192, 1, 0}, {2, 2, 144, 1, 0},
    {1, 1, 8, 4, 3, Family::tf32}, {1, 1, 32, 2, 3, Family::tf32}, {2, 1, 64, 2, 3, Family::tf32},
    {2, 1, 128, 1, 2, Family::tf32}, {2, 1, 256, 1, 0, Family::tf32},
    {1, 1, 8, 4, 3, Family::fp8}, {1, 1, 16, 4, 3, Family::fp8}, {1, 1, 32, 2, 2, Family::fp8},
    {1, 1, 64, 2, 0, Family::fp8}, {1, 1, 80, 1, 0, Family::fp8}, {2, 1, 64, 2, 2, Family::fp8},
    {2, 1, 128, 1, 1, Family::fp8}, {2, 1, 160, 1, 0, Family::fp8}, {2, 1, 192, 1, 0, Family::fp8},
    {2, 2, 128, 1, 0, Family::fp8},
    {1, 1, 8, 4, 0, Family::int8}, {1, 1, 16, 4, 0, Family::int8}, {1, 1, 32, 2, 0, Family::int8},
    {1, 1, 64, 2, 0, Family::int8}, {1, 1, 80, 2, 0, Family::int8}, {2, 1, 64, 2, 0, Family::int8},
    {2, 1, 128, 1, 0, Family::int8}, {2, 1, 160, 1, 0, Family::int8}, {2, 1, 192, 1, 0, Family::int8},
    {2, 1, 256, 1, 0, Family::int8},
});
// clang-format on

// The widest run of 64, 32 or 16 that divides `rows`. Copies whose lines run across rows move this many at
// once.
REPRO_HOST_DEVICE constexpr int chunk_of(int rows) { return rows % 64 == 0 ? 64 : rows % 32 == 0 ? 32 : 16; }

// The columns in one box of a bulk store.
REPRO_HOST_DEVICE constexpr int bulk_chunk(int width, int output_bytes) {
  return chunk_of(width * output_bytes / 2) * 2 / output_bytes;
}

REPRO_HOST_DEVICE constexpr bool fills_bulk_lines(int width, int output_bytes) {
  return width % bulk_chunk(width, output_bytes) == 0;
}

// How a stage of the portable kernel lies in shared memory. Its lines are padded, so that a warp meets no
// bank twice.
REPRO_HOST_DEVICE constexpr int line_padding_bytes(Family family) { return family == Family::f64 ? 32 : 16; }

REPRO_HOST_DEVICE constexpr int padded_bytes(Family family, int rows, int depth, int lines) {
  return element_bytes(family) * rows * depth + line_padding_bytes(family) * lines;
}

struct PortableTile {
  int warps_down;
  int warps_across;
  int row_blocks;  // of 16 rows, for each warp
  int warp_width;  // columns for each warp
  int depth;       // k in a stage
  int stages;
  int register_levels;
  int blocks_per_sm;  // that the registers allow
  Family family = Family::half;

  [[nodiscard]] REPRO_HOST_DEVICE constexpr int rows() const {
    return kFragmentRows * row_blocks * warps_down;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int width() const { return warp_width * warps_across; }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int threads() const { return 32 * warps_down * warps_across; }
  // Whether a stage's lines run across the rows, whichever way those in memory do.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr bool transposes() const {
    return family == Family::f32 && row_blocks * warp_width >= 64;
  }
  // 16-bit lines stay as they are in memory.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int operand_bytes(int tile_rows) const {
    const bool more_lines_across = family == Family::half && depth > tile_rows;
    return padded_bytes(family, tile_rows, depth, transposes() || more_lines_across ? depth : tile_rows);
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int stage_bytes() const {
    return operand_bytes(rows()) + operand_bytes(width());
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int shared_bytes() const { return stages * stage_bytes(); }
};

// Each family has some that fit the 99 KB of shared memory of sm_86 and sm_89.
// clang-format off
inline constexpr auto kPortableTiles = std::to_array<PortableTile>({
    {4, 1, 1, 16, 64, 6, 3, 3}, {2, 2, 2, 32, 64, 4, 1, 2}, {4, 2, 2, 64, 32, 4, 0, 1},
    {4, 1, 1, 16, 32, 6, 3, 3, Family::tf32}, {4, 2, 2, 64, 16, 4, 0, 1, Family::tf32},
    {4, 1, 1, 16, 128, 6, 0, 3, Family::int8}, {4, 2, 2, 64, 64, 4, 0, 1, Family::int8},
    {2, 1, 1, 8, 128, 4, 3, 2, Family::f32}, {2, 2, 1, 8, 128, 4, 3, 2, Family::f32},
    {2, 4, 1, 8, 128, 3, 3, 2, Family::f32}, {1, 2, 4, 32, 16, 4, 0, 4, Family::f32},
    {2, 2, 4, 32, 16, 4, 0, 2, Family::f32}, {1, 4, 8, 32, 16, 3, 0, 2, Family::f32},
    {2, 1, 1, 8, 64, 4, 3, 2, Family::f64}, {2, 2, 1, 16, 32, 5, 3, 2, Family::f64},
    {2, 2, 2, 32, 16, 4, 1, 2, Family::f64}, {4, 2, 2, 32, 32, 3, 1, 1, Family::f64},
    {2, 4, 4, 32, 32, 3, 0, 1, Family::f64},
});
// clang-format on

}  // namespace repro::cuda
