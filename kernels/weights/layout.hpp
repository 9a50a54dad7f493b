// Where packed weights keep each code and scale.
//
// A matrix is cut into strips of rows, and a strip into tiles along K, each of which is contiguous. The rows
// and columns that fill the last tiles are zero bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/arith/host_device.hpp"
#include "repro/weights.hpp"

namespace repro::weights {

struct FormatTraits {
  const char* name = "unknown";
  int code_bits = 0;    // if the weights are decoded into the activations' type
  int block = 0;        // K is a multiple of this
  int block_bytes = 0;  // of GGUF, as are the rest
  // A block is some words, and at most one scale of a byte or two. Both offsets are in bytes.
  int words_at = 0;
  int scale_at = 0;

  [[nodiscard]] REPRO_HOST_DEVICE constexpr bool is_gguf() const { return block_bytes != 0; }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int words() const { return block_bytes / 4; }
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int scale_bytes() const { return block_bytes % 4; }
};

REPRO_HOST_DEVICE constexpr FormatTraits traits(WeightFormat format) {
  switch (format) {
    case WeightFormat::int4: return {.name = "int4", .code_bits = 4, .block = 16};
    case WeightFormat::int8: return {.name = "int8", .code_bits = 8, .block = 16};
    case WeightFormat::fp8: return {.name = "fp8", .code_bits = 8, .block = 16};
    case WeightFormat::mxfp4: return {.name = "mxfp4", .code_bits = 4, .block = 32};
    case WeightFormat::nvfp4: return {.name = "nvfp4", .code_bits = 4, .block = 16};
    case WeightFormat::q8_0: return {.name = "q8_0", .block = 32, .block_bytes = 34, .words_at = 2};
    case WeightFormat::q4_0: return {.name = "q4_0", .block = 32, .block_bytes = 18, .words_at = 2};
    case WeightFormat::q5_0: return {.name = "q5_0", .block = 32, .block_bytes = 22, .words_at = 2};
    case WeightFormat::q4_k: return {.name = "q4_k", .block = 256, .block_bytes = 144};
    case WeightFormat::q5_k: return {.name = "q5_k", .block = 256, .block_bytes = 176};
    case WeightFormat::q6_k: return {.name = "q6_k", .block = 256, .block_bytes = 210, .scale_at = 208};
    case WeightFormat::gguf_mxfp4:
      return {.name = "gguf_mxfp4", .block = 32, .block_bytes = 17, .words_at = 1};
  }
  return {};
}

inline constexpr int kTileRows = 16;

// A tile of GGUF holds one block of each row: word 0 of each row, then word 1 of each and so on, and
// last each row's scale. So a vector holds four codes of each row, as the integer dot products want them.
// Q5_0's word 0 is reordered: the fifth bit of value 4 j + b is bit 8 b + j.
inline constexpr int kBlockLineBytes = 4 * kTileRows;

// A tile of the other formats holds codes, then a line of scales for each group, then a line of zero points
// or offsets for each. A line has an entry for each row. A group longer than the tile is repeated in each
// tile.
//
// The codes are in the order of the tensor cores' fragments. A step is 16 k. Thread t of a warp has four
// pairs in each step: pair p is of row 2 (t / 4) + p % 2, at k = 8 (p / 2) + 2 (t % 4) and the next. A
// thread's pairs fill a piece of 16 bytes, of which the tile has one for each thread, and then its next
// piece.
// These formats' strips come in bands, one for a warpgroup. A band has its strips' first tiles, then their
// second, and so on.
inline constexpr int kBandStrips = 4;
inline constexpr int kTileDepth = 128;
inline constexpr int kStepDepth = 16;
inline constexpr int kTileThreads = 32;
inline constexpr int kThreadPieceBytes = 16;

// A word holds a step's 4-bit codes: the first of each pair in its low half, and the second in its high half.
// An integer takes nibble p. An e2m1's sign, exponent and fraction are spread so that few shifts take them to
// a bf16's bits 15, 8, 7 and 6. This gives the place of a code's `bit`.
REPRO_HOST_DEVICE constexpr int place_of_code_bit(bool is_e2m1, int pair, int bit) {
  if (!is_e2m1) return 4 * pair + bit;
  if (pair < 3) return (bit == 3 ? 15 : 6 + bit) - 3 * pair;
  return bit < 2 ? 13 + bit : 8 + bit;
}

struct Layout : WeightLayout {
  Layout() = default;
  explicit Layout(const WeightLayout& given) : WeightLayout(given) {
    const FormatTraits of_format = traits(format);
    if (of_format.is_gguf()) {
      band_strips = 1;
      tile_depth = of_format.block;
      tile_bytes = kTileRows * of_format.block_bytes;
    } else {
      while ((1 << group_shift) < (group == 0 || group > kTileDepth ? kTileDepth : group)) ++group_shift;
      const int entries = kTileRows * (kTileDepth >> group_shift);
      scales_at = kTileRows * kTileDepth * of_format.code_bits / 8;
      extras_at = scales_at + entries * size_of(scale_type);
      tile_bytes = extras_at + entries * extra_bytes();
    }
    strips = arith::ceil_div<std::int64_t>(rows, band_strips * kTileRows) * band_strips;
    tiles_in_strip = arith::ceil_div<std::int64_t>(cols, tile_depth);
    strip_bytes = tiles_in_strip * tile_bytes;
    matrix_bytes = strips * (strip_bytes + (has_row_scales() ? 4 * kTileRows : 0));
  }

  [[nodiscard]] REPRO_HOST_DEVICE bool is_e2m1() const {
    return format == WeightFormat::mxfp4 || format == WeightFormat::nvfp4;
  }
  // Of a group's zero point or offset.
  [[nodiscard]] REPRO_HOST_DEVICE int extra_bytes() const {
    return extra == WeightExtra::zero_points ? 1 : extra == WeightExtra::offsets ? size_of(scale_type) : 0;
  }
  // They follow a matrix's strips.
  [[nodiscard]] REPRO_HOST_DEVICE bool has_row_scales() const {
    return extra == WeightExtra::row_factors || extra == WeightExtra::row_divisors;
  }
  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t row_scales_at(std::int64_t matrix) const {
    return matrix * matrix_bytes + strips * strip_bytes;
  }
  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t tile_at(std::int64_t matrix, std::int64_t strip,
                                                       std::int64_t tile) const {
    const std::int64_t in_band = strip & (band_strips - 1);
    return matrix * matrix_bytes + (strip - in_band) * strip_bytes +
           (tile * band_strips + in_band) * tile_bytes;
  }

  int band_strips = kBandStrips;
  int tile_depth = kTileDepth;
  int tile_bytes = 0;
  int group_shift = 0;  // a line of scales covers 2 to this power of k
  int scales_at = 0;    // within a tile
  int extras_at = 0;
  std::int64_t strips = 0;
  std::int64_t tiles_in_strip = 0;
  std::int64_t strip_bytes = 0;
  std::int64_t matrix_bytes = 0;
};

struct Packed {
  const std::byte* data = nullptr;
  Layout layout;

  [[nodiscard]] REPRO_HOST_DEVICE const std::byte* tile(std::int64_t matrix, std::int64_t strip,
                                                        std::int64_t index = 0) const {
    return data + layout.tile_at(matrix, strip, index);
  }
};

}  // namespace repro::weights
