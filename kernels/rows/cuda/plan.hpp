// How a GPU's threads share rows. No choice changes a bit.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/rows/problem.hpp"

namespace repro::cuda {

// What a thread keeps in registers: `chunks` runs of `width` neighbouring elements. Unless it is general, a
// tile needs contiguous rows of whole, aligned chunks, and a team that holds its whole row.
struct RowTile {
  int width = 1;
  int chunks = 1;
  bool general = false;

  [[nodiscard]] REPRO_HOST_DEVICE constexpr int elements() const { return width * chunks; }
  bool operator==(const RowTile&) const = default;
};

inline constexpr RowTile kThinTile{4, 2};
inline constexpr RowTile kFatTile{4, 8};
inline constexpr RowTile kFatHalfTile{8, 4};  // for 16-bit types alone
inline constexpr RowTile kOddTile{1, 16};
inline constexpr RowTile kStridedTile{1, 16, true};
inline constexpr RowTile kF64Tile{1, 8, true};
inline constexpr std::array kRowTiles{kThinTile, kFatTile, kFatHalfTile, kOddTile, kStridedTile, kF64Tile};

// Each kernel takes a second to compile, so there are only those that gain time.
constexpr bool has_kernel(RowOperation operation, const RowTile& tile) {
  using enum RowOperation;
  if (tile.general) return true;
  if (tile == kOddTile) return operation == softmax || operation == log_softmax || operation == logsumexp;
  return tile == kThinTile ? operation != mean && operation != argmax
                           : operation != activate || tile == kFatHalfTile;
}

inline constexpr int kMaxTeamWarps = 32;
inline constexpr int kMaxTeamBlocks = 8;
inline constexpr int kLoneWarpsPerBlock = 4;
// Each lane of a team gathers the sums of at most this many of its warps.
inline constexpr int kWarpsPerLane = 8;

// A team is `lanes` lanes of each of `warps` warps in each of `blocks` blocks, which form a cluster. The
// lanes take neighbouring chunks in turn. A team too small for its row goes through it in rounds, once for
// each pass, and its size must then be a power of two.
//
// An activation needs no cluster, so its teams may have any number of blocks, and take one round.
struct RowsPlan {
  RowTile tile;
  int lanes = 32;  // a power of two
  int warps = 1;
  int blocks = 1;
  bool prefetches = false;  // into L2, while the earlier kernel ends

  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t span() const {
    return std::int64_t{tile.elements()} * lanes * warps * blocks;
  }
  // Teams within one warp need no barrier, and share a block with others.
  [[nodiscard]] REPRO_HOST_DEVICE bool spans_warps() const { return warps > 1 || blocks > 1; }
  [[nodiscard]] int block_threads() const { return spans_warps() ? 32 * warps : 32 * kLoneWarpsPerBlock; }
  [[nodiscard]] int block_rows() const { return (spans_warps() ? 32 : block_threads()) / lanes; }
  [[nodiscard]] std::int64_t all_blocks(std::int64_t rows) const {
    return arith::ceil_div<std::int64_t>(rows, block_rows()) * blocks;
  }
};

}  // namespace repro::cuda
