// The tiles that the GPU kernels are compiled for. No tile changes a bit of any result.
#pragma once

#include <array>
#include <type_traits>

#include "kernels/gemm/problem.hpp"

namespace repro::cuda {

REPRO_HOST_DEVICE constexpr int element_bytes(Family family) {
  return detail::small_trait<&FamilyTraits::element_bytes>(family);
}
REPRO_HOST_DEVICE constexpr int sum_bytes(Family family) {
  return detail::small_trait<&FamilyTraits::sum_bytes>(family);
}
REPRO_HOST_DEVICE constexpr bool is_ieee(Family family) {
  return detail::small_trait<&FamilyTraits::is_ieee>(family) != 0;
}

// The type of the tree and the epilogue, and that of the chain.
template <Family kFamily>
using RealOf = std::conditional_t<kFamily == Family::f64, double, float>;
template <Family kFamily>
using SumOf = std::conditional_t<kFamily == Family::int8, std::int32_t, RealOf<kFamily>>;

// A warp holds its sums as fragments of this many rows.
inline constexpr int kFragmentRows = 16;
// A warp needs shared memory for this many of its sums, to rearrange them for storing.
inline constexpr int kStagedSums = 512;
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

struct HopperTile {
  int warpgroups;       // that multiply; two more warps load, and for fp8 another two
  int row_blocks;       // of 16 rows, for each warp
  int width;            // columns
  int slabs;            // in a stage
  int register_levels;  // of the split tree; higher levels wait in memory
  Family family;
  int warps_across = 1;  // only the ieee families' warps can lie side by side

  [[nodiscard]] REPRO_HOST_DEVICE constexpr int warps() const { return 4 * warpgroups; }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int max_rows() const {
    return kFragmentRows * row_blocks * warps() / warps_across;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int warp_width() const { return width / warps_across; }
  // From one of a warp's fragments to the next. wgmma deals 64 rows out to four warps.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int block_rows() const {
    return is_ieee(family) ? kFragmentRows : 64;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int first_row_of(int warp) const {
    return is_ieee(family) ? warp / warps_across * row_blocks * kFragmentRows
                           : warp / 4 * row_blocks * 64 + warp % 4 * kFragmentRows;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int first_col_of(int warp) const {
    return warp % warps_across * warp_width();
  }
  // Registers move between whole warpgroups, so a tile that needs the loaders' has a full one.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int threads() const {
    return warpgroups > 1 ? 384 : family == Family::fp8 ? 256 : 192;
  }
  // Whether its sums leave few registers for anything else.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr bool is_crowded() const {
    const int parts = family == Family::fp8 ? width / 2 * slabs : 0;
    return thread_sums() * (1 + register_levels) + parts > 160 || is_ieee(family);
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int max_blocks_per_sm() const {
    return warpgroups == 1 && (!is_ieee(family) || thread_sums() <= 16) ? 2 : 1;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr bool has_plain_kernel() const {
    return (family == Family::half || family == Family::fp8) && width > kMaxDirectWidth;
  }
  // The largest tiles have no registers to spare for the old c.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr bool takes_piece_stores() const {
    return !is_ieee(family) && width > kMaxDirectWidth && row_blocks * width <= 288;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int warp_sums() const {
    return row_blocks * kFragmentRows * warp_width();
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int thread_sums() const { return warp_sums() / 32; }
  // Runs of this many columns share a block scale, if that covers 128 and the tiles start with it.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int scale_span() const {
    return width % 128 == 0 ? 128 : width & -width;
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
inline constexpr auto kHopperTiles = std::to_array<HopperTile>({
    {.warpgroups = 1, .row_blocks = 1, .width = 8,   .slabs = 4, .register_levels = 3, .family = Family::half},
    {.warpgroups = 1, .row_blocks = 1, .width = 8,   .slabs = 8, .register_levels = 3, .family = Family::half},
    {.warpgroups = 1, .row_blocks = 1, .width = 16,  .slabs = 2, .register_levels = 3, .family = Family::half},
    {.warpgroups = 1, .row_blocks = 1, .width = 16,  .slabs = 4, .register_levels = 3, .family = Family::half},
    {.warpgroups = 1, .row_blocks = 1, .width = 32,  .slabs = 2, .register_levels = 3, .family = Family::half},
    {.warpgroups = 1, .row_blocks = 1, .width = 48,  .slabs = 2, .register_levels = 3, .family = Family::half},
    {.warpgroups = 1, .row_blocks = 1, .width = 64,  .slabs = 2, .register_levels = 2, .family = Family::half},
    {.warpgroups = 1, .row_blocks = 1, .width = 80,  .slabs = 2, .register_levels = 1, .family = Family::half},
    {.warpgroups = 1, .row_blocks = 1, .width = 96,  .slabs = 2, .register_levels = 1, .family = Family::half},
    {.warpgroups = 1, .row_blocks = 1, .width = 96,  .slabs = 1, .register_levels = 1, .family = Family::half},
    {.warpgroups = 1, .row_blocks = 1, .width = 128, .slabs = 1, .register_levels = 0, .family = Family::half},
    {.warpgroups = 2, .row_blocks = 1, .width = 64,  .slabs = 2, .register_levels = 3, .family = Family::half},
    {.warpgroups = 2, .row_blocks = 1, .width = 80,  .slabs = 1, .register_levels = 3, .family = Family::half},
    {.warpgroups = 2, .row_blocks = 1, .width = 96,  .slabs = 1, .register_levels = 3, .family = Family::half},
    {.warpgroups = 2, .row_blocks = 1, .width = 128, .slabs = 1, .register_levels = 2, .family = Family::half},
    {.warpgroups = 2, .row_blocks = 1, .width = 144, .slabs = 1, .register_levels = 1, .family = Family::half},
    {.warpgroups = 2, .row_blocks = 1, .width = 160, .slabs = 1, .register_levels = 1, .family = Family::half},
    {.warpgroups = 2, .row_blocks = 1, .width = 192, .slabs = 1, .register_levels = 1, .family = Family::half},
    {.warpgroups = 2, .row_blocks = 1, .width = 224, .slabs = 1, .register_levels = 0, .family = Family::half},
    {.warpgroups = 2, .row_blocks = 1, .width = 256, .slabs = 1, .register_levels = 0, .family = Family::half},
    {.warpgroups = 2, .row_blocks = 2, .width = 160, .slabs = 1, .register_levels = 0, .family = Family::half},
    {.warpgroups = 2, .row_blocks = 2, .width = 192, .slabs = 1, .register_levels = 0, .family = Family::half},
    {.warpgroups = 2, .row_blocks = 2, .width = 144, .slabs = 1, .register_levels = 0, .family = Family::half},
    {.warpgroups = 1, .row_blocks = 1, .width = 8,   .slabs = 4, .register_levels = 3, .family = Family::tf32},
    {.warpgroups = 1, .row_blocks = 1, .width = 32,  .slabs = 2, .register_levels = 3, .family = Family::tf32},
    {.warpgroups = 2, .row_blocks = 1, .width = 64,  .slabs = 2, .register_levels = 3, .family = Family::tf32},
    {.warpgroups = 2, .row_blocks = 1, .width = 128, .slabs = 1, .register_levels = 2, .family = Family::tf32},
    {.warpgroups = 2, .row_blocks = 1, .width = 256, .slabs = 1, .register_levels = 0, .family = Family::tf32},
    {.warpgroups = 1, .row_blocks = 1, .width = 8,   .slabs = 4, .register_levels = 3, .family = Family::fp8},
    {.warpgroups = 1, .row_blocks = 1, .width = 16,  .slabs = 4, .register_levels = 3, .family = Family::fp8},
    {.warpgroups = 1, .row_blocks = 1, .width = 32,  .slabs = 2, .register_levels = 2, .family = Family::fp8},
    {.warpgroups = 1, .row_blocks = 1, .width = 64,  .slabs = 2, .register_levels = 0, .family = Family::fp8},
    {.warpgroups = 1, .row_blocks = 1, .width = 80,  .slabs = 1, .register_levels = 0, .family = Family::fp8},
    {.warpgroups = 2, .row_blocks = 1, .width = 64,  .slabs = 2, .register_levels = 2, .family = Family::fp8},
    {.warpgroups = 2, .row_blocks = 1, .width = 128, .slabs = 1, .register_levels = 0, .family = Family::fp8},
    {.warpgroups = 2, .row_blocks = 1, .width = 160, .slabs = 1, .register_levels = 0, .family = Family::fp8},
    {.warpgroups = 2, .row_blocks = 1, .width = 192, .slabs = 1, .register_levels = 0, .family = Family::fp8},
    {.warpgroups = 2, .row_blocks = 2, .width = 128, .slabs = 1, .register_levels = 0, .family = Family::fp8},
    {.warpgroups = 1, .row_blocks = 1, .width = 8,   .slabs = 4, .register_levels = 0, .family = Family::int8},
    {.warpgroups = 1, .row_blocks = 1, .width = 16,  .slabs = 4, .register_levels = 0, .family = Family::int8},
    {.warpgroups = 1, .row_blocks = 1, .width = 32,  .slabs = 2, .register_levels = 0, .family = Family::int8},
    {.warpgroups = 1, .row_blocks = 1, .width = 64,  .slabs = 2, .register_levels = 0, .family = Family::int8},
    {.warpgroups = 1, .row_blocks = 1, .width = 80,  .slabs = 2, .register_levels = 0, .family = Family::int8},
    {.warpgroups = 2, .row_blocks = 1, .width = 64,  .slabs = 2, .register_levels = 0, .family = Family::int8},
    {.warpgroups = 2, .row_blocks = 1, .width = 128, .slabs = 1, .register_levels = 0, .family = Family::int8},
    {.warpgroups = 2, .row_blocks = 1, .width = 160, .slabs = 1, .register_levels = 0, .family = Family::int8},
    {.warpgroups = 2, .row_blocks = 1, .width = 192, .slabs = 1, .register_levels = 0, .family = Family::int8},
    {.warpgroups = 2, .row_blocks = 1, .width = 256, .slabs = 1, .register_levels = 0, .family = Family::int8},
    {.warpgroups = 1, .row_blocks = 1, .width = 8,   .slabs = 8, .register_levels = 3, .family = Family::f32},
    {.warpgroups = 1, .row_blocks = 1, .width = 16,  .slabs = 4, .register_levels = 3, .family = Family::f32,
     .warps_across = 2},
    {.warpgroups = 1, .row_blocks = 2, .width = 32,  .slabs = 4, .register_levels = 3, .family = Family::f32,
     .warps_across = 4},
    {.warpgroups = 1, .row_blocks = 2, .width = 32,  .slabs = 4, .register_levels = 2, .family = Family::f32,
     .warps_across = 2},
    {.warpgroups = 2, .row_blocks = 2, .width = 64,  .slabs = 2, .register_levels = 2, .family = Family::f32,
     .warps_across = 4},
    {.warpgroups = 2, .row_blocks = 2, .width = 64,  .slabs = 2, .register_levels = 0, .family = Family::f32,
     .warps_across = 2},
    {.warpgroups = 2, .row_blocks = 8, .width = 128, .slabs = 1, .register_levels = 0, .family = Family::f32,
     .warps_across = 4},
    {.warpgroups = 1, .row_blocks = 1, .width = 8,   .slabs = 8, .register_levels = 3, .family = Family::f64},
    {.warpgroups = 1, .row_blocks = 1, .width = 16,  .slabs = 4, .register_levels = 3, .family = Family::f64,
     .warps_across = 2},
    {.warpgroups = 1, .row_blocks = 1, .width = 32,  .slabs = 4, .register_levels = 3, .family = Family::f64,
     .warps_across = 2},
    {.warpgroups = 2, .row_blocks = 1, .width = 32,  .slabs = 4, .register_levels = 3, .family = Family::f64,
     .warps_across = 2},
    {.warpgroups = 2, .row_blocks = 2, .width = 64,  .slabs = 2, .register_levels = 1, .family = Family::f64,
     .warps_across = 4},
    {.warpgroups = 2, .row_blocks = 2, .width = 64,  .slabs = 2, .register_levels = 1, .family = Family::f64,
     .warps_across = 2},
    {.warpgroups = 2, .row_blocks = 2, .width = 128, .slabs = 2, .register_levels = 0, .family = Family::f64,
     .warps_across = 2},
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
  Family family;

  [[nodiscard]] REPRO_HOST_DEVICE constexpr int rows() const {
    return kFragmentRows * row_blocks * warps_down;
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int width() const { return warp_width * warps_across; }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int threads() const { return 32 * warps_down * warps_across; }
  // Whether a stage's lines run across the rows, whichever way those in memory do.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr bool transposes() const {
    return family == Family::f32 && row_blocks * warp_width >= 64;
  }
  // They must also be k-major. The largest 16-bit tiles have no registers to spare for other layouts.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr bool needs_aligned_lines() const {
    return !is_ieee(family) && (family != Family::half || row_blocks >= 4);
  }
  // 16-bit lines stay as they are in memory.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int operand_bytes(int tile_rows) const {
    if (needs_aligned_lines()) return element_bytes(family) * tile_rows * depth;
    const bool more_lines_across = family == Family::half && depth > tile_rows;
    return padded_bytes(family, tile_rows, depth, transposes() || more_lines_across ? depth : tile_rows);
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int stage_bytes() const {
    return operand_bytes(rows()) + operand_bytes(width());
  }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int shared_bytes() const { return stages * stage_bytes(); }
};

// All but the two largest of f64 fit the 99 KB of shared memory of sm_86 and sm_89. Each family that Turing
// has needs one that fits its 64 KB.
// clang-format off
inline constexpr auto kPortableTiles = std::to_array<PortableTile>({
    {.warps_down = 2, .warps_across = 1, .row_blocks = 1, .warp_width = 16, .depth = 128,
     .stages = 6, .register_levels = 3, .blocks_per_sm = 2, .family = Family::half},
    {.warps_down = 4, .warps_across = 1, .row_blocks = 1, .warp_width = 16, .depth = 128,
     .stages = 4, .register_levels = 3, .blocks_per_sm = 2, .family = Family::half},
    {.warps_down = 2, .warps_across = 2, .row_blocks = 1, .warp_width = 16, .depth = 128,
     .stages = 4, .register_levels = 3, .blocks_per_sm = 2, .family = Family::half},
    {.warps_down = 2, .warps_across = 2, .row_blocks = 2, .warp_width = 32, .depth = 64,
     .stages = 5, .register_levels = 1, .blocks_per_sm = 2, .family = Family::half},
    {.warps_down = 4, .warps_across = 2, .row_blocks = 2, .warp_width = 64, .depth = 32,
     .stages = 4, .register_levels = 0, .blocks_per_sm = 1, .family = Family::half},
    {.warps_down = 2, .warps_across = 2, .row_blocks = 4, .warp_width = 32, .depth = 64,
     .stages = 4, .register_levels = 1, .blocks_per_sm = 2, .family = Family::half},
    {.warps_down = 2, .warps_across = 2, .row_blocks = 4, .warp_width = 64, .depth = 64,
     .stages = 3, .register_levels = 0, .blocks_per_sm = 2, .family = Family::half},
    {.warps_down = 2, .warps_across = 1, .row_blocks = 1, .warp_width = 16, .depth = 128,
     .stages = 10, .register_levels = 3, .blocks_per_sm = 3, .family = Family::widened_fp8},
    {.warps_down = 4, .warps_across = 1, .row_blocks = 2, .warp_width = 64, .depth = 128,
     .stages = 3, .register_levels = 0, .blocks_per_sm = 2, .family = Family::widened_fp8},
    {.warps_down = 4, .warps_across = 1, .row_blocks = 1, .warp_width = 16, .depth = 32,
     .stages = 6, .register_levels = 3, .blocks_per_sm = 3, .family = Family::tf32},
    {.warps_down = 4, .warps_across = 2, .row_blocks = 2, .warp_width = 64, .depth = 16,
     .stages = 4, .register_levels = 0, .blocks_per_sm = 1, .family = Family::tf32},
    {.warps_down = 4, .warps_across = 1, .row_blocks = 1, .warp_width = 16, .depth = 128,
     .stages = 5, .register_levels = 0, .blocks_per_sm = 3, .family = Family::int8},
    {.warps_down = 4, .warps_across = 2, .row_blocks = 2, .warp_width = 64, .depth = 64,
     .stages = 3, .register_levels = 0, .blocks_per_sm = 1, .family = Family::int8},
    {.warps_down = 2, .warps_across = 1, .row_blocks = 1, .warp_width = 8, .depth = 128,
     .stages = 4, .register_levels = 3, .blocks_per_sm = 2, .family = Family::f32},
    {.warps_down = 2, .warps_across = 2, .row_blocks = 1, .warp_width = 8, .depth = 128,
     .stages = 4, .register_levels = 3, .blocks_per_sm = 2, .family = Family::f32},
    {.warps_down = 2, .warps_across = 4, .row_blocks = 1, .warp_width = 8, .depth = 128,
     .stages = 3, .register_levels = 3, .blocks_per_sm = 2, .family = Family::f32},
    {.warps_down = 1, .warps_across = 2, .row_blocks = 4, .warp_width = 32, .depth = 16,
     .stages = 4, .register_levels = 0, .blocks_per_sm = 4, .family = Family::f32},
    {.warps_down = 2, .warps_across = 2, .row_blocks = 4, .warp_width = 32, .depth = 16,
     .stages = 4, .register_levels = 0, .blocks_per_sm = 2, .family = Family::f32},
    {.warps_down = 1, .warps_across = 4, .row_blocks = 8, .warp_width = 32, .depth = 16,
     .stages = 3, .register_levels = 0, .blocks_per_sm = 2, .family = Family::f32},
    {.warps_down = 2, .warps_across = 1, .row_blocks = 1, .warp_width = 8, .depth = 64,
     .stages = 4, .register_levels = 3, .blocks_per_sm = 2, .family = Family::f64},
    {.warps_down = 2, .warps_across = 2, .row_blocks = 1, .warp_width = 16, .depth = 32,
     .stages = 5, .register_levels = 3, .blocks_per_sm = 2, .family = Family::f64},
    {.warps_down = 2, .warps_across = 2, .row_blocks = 2, .warp_width = 32, .depth = 16,
     .stages = 4, .register_levels = 1, .blocks_per_sm = 2, .family = Family::f64},
    {.warps_down = 2, .warps_across = 2, .row_blocks = 2, .warp_width = 32, .depth = 16,
     .stages = 3, .register_levels = 1, .blocks_per_sm = 2, .family = Family::f64},
    {.warps_down = 4, .warps_across = 2, .row_blocks = 2, .warp_width = 32, .depth = 32,
     .stages = 3, .register_levels = 1, .blocks_per_sm = 1, .family = Family::f64},
    {.warps_down = 2, .warps_across = 4, .row_blocks = 4, .warp_width = 32, .depth = 32,
     .stages = 3, .register_levels = 0, .blocks_per_sm = 1, .family = Family::f64},
});
// clang-format on

}  // namespace repro::cuda
