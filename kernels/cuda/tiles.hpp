// The tiles that the GPU kernels are compiled for. No tile changes a bit of any result.
#pragma once

#include <array>

#include "kernels/arith/host_device.hpp"

namespace repro::cuda {

// A warp holds its sums as fragments of this many rows.
inline constexpr int kFragmentRows = 16;
// The least shared memory that a warp needs to rearrange its sums for storing.
inline constexpr int kMinStagingBytes = 2048;
// Tiles up to this wide store straight from their registers.
inline constexpr int kMaxDirectWidth = 32;
// A slab is the run of k that fills one 128-byte line of shared memory.
inline constexpr int kSlabDepth = 64;
inline constexpr int kSlabLineBytes = 128;
inline constexpr int kMaxStages = 16;
inline constexpr int kStageBarrierBytes = 16;
// Blocks take tiles in bands of this many clusters, from top to bottom.
inline constexpr int kBandHeight = 8;
// The combining kernel adds at most this many partial sums.
inline constexpr int kMaxParts = 64;

struct WgmmaTile {
  int warpgroups;       // that multiply; two more warps load
  int row_blocks;       // of 64 rows, for each warpgroup
  int width;            // columns
  int slabs;            // in a stage
  int register_levels;  // of the split tree; higher levels wait in memory

  [[nodiscard]] REPRO_HOST_DEVICE constexpr int max_rows() const { return 64 * warpgroups * row_blocks; }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int warps() const { return 4 * warpgroups; }
  // Registers move between whole warpgroups, so a tile that needs the loaders' has a full one.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int threads() const { return warpgroups == 1 ? 192 : 384; }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int max_blocks_per_sm() const { return warpgroups == 1 ? 2 : 1; }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int warp_sums() const {
    return row_blocks * kFragmentRows * width;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int stage_bytes(int rows) const {
    return (rows + width) * kSlabLineBytes * slabs;
  }
};

// Each earns its compile time: without it, some measured shapes are several percent slower.
inline constexpr auto kWgmmaTiles = std::to_array<WgmmaTile>({
    {1, 1, 8, 4, 3},   {1, 1, 8, 8, 3},   {1, 1, 16, 2, 3},  {1, 1, 16, 4, 3},  {1, 1, 32, 2, 3},
    {1, 1, 48, 2, 3},  {1, 1, 64, 2, 2},  {1, 1, 80, 2, 1},  {1, 1, 96, 2, 1},  {1, 1, 128, 1, 0},
    {2, 1, 64, 2, 3},  {2, 1, 80, 1, 3},  {2, 1, 96, 1, 3},  {2, 1, 128, 1, 2}, {2, 1, 144, 1, 1},
    {2, 1, 160, 1, 1}, {2, 1, 192, 1, 1}, {2, 1, 224, 1, 0}, {2, 1, 256, 1, 0}, {2, 2, 160, 1, 0},
    {2, 2, 192, 1, 0},
});

// The widest run of 64, 32 or 16 that divides `rows`. Copies whose lines run across rows move this many at
// once.
REPRO_HOST_DEVICE constexpr int chunk_of(int rows) { return rows % 64 == 0 ? 64 : rows % 32 == 0 ? 32 : 16; }

// The mma.sync kernel pads each line of a stage by 16 bytes, whichever way the lines run.
REPRO_HOST_DEVICE constexpr int padded_bytes(int rows, int depth) {
  return 2 * rows * depth + 16 * (rows > depth ? rows : depth);
}

struct MmaTile {
  int warps_down;
  int warps_across;
  int row_blocks;  // of 16 rows, for each warp
  int warp_width;  // columns for each warp
  int depth;       // k in a stage
  int stages;
  int register_levels;
  int blocks_per_sm;  // that the registers allow

  [[nodiscard]] REPRO_HOST_DEVICE constexpr int rows() const {
    return kFragmentRows * row_blocks * warps_down;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int width() const { return warp_width * warps_across; }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int threads() const { return 32 * warps_down * warps_across; }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int stage_bytes() const {
    return padded_bytes(rows(), depth) + padded_bytes(width(), depth);
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int shared_bytes() const { return stages * stage_bytes(); }
};

// Each fits the 99 KB of shared memory of sm_86 and sm_89.
inline constexpr std::array kMmaTiles = {
    MmaTile{4, 1, 1, 16, 64, 6, 3, 3},
    MmaTile{2, 2, 2, 32, 64, 4, 1, 2},
    MmaTile{4, 2, 2, 64, 32, 4, 0, 1},
};

}  // namespace repro::cuda
