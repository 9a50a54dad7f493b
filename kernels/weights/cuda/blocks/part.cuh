// A lane's share of one part of a strip of GGUF's blocks, as the int8 tensor cores take it.
//
// Each format's class gives the sub-blocks two at a time. It folds their dot products into a `Partial` for
// each output, and `finish` turns that into the part's sum. A lane's four outputs of a fragment are those of
// its first row of weights by two rows of a, and then those of its second.
#pragma once

#include <type_traits>

#include "kernels/weights/cuda/params.hpp"

namespace repro::cuda {

inline constexpr int kSubBlocks = weights::kPartDepth / weights::kSubBlock;

// Lane 4 g + q reads rows 2 g and 2 g + 1 of a tile. Its fragment of a sub-block is their words q and q + 4.
class TileLines {
 public:
  __device__ __forceinline__ explicit TileLines(const std::byte* tile) : tile_(tile) {}

  // Both rows' entries.
  template <class Pair = std::uint64_t>
  [[nodiscard]] __device__ __forceinline__ Pair line(unsigned index) const {
    return weights::entry_at<Pair>(tile_ + index * weights::kBlockLineBytes, threadIdx.x % 32 / 4);
  }
  // Word `i` of the fragment, from a sub-block that starts at line `first`.
  [[nodiscard]] __device__ __forceinline__ std::uint32_t word(int first, int i) const {
    return of_row(line(first + i / 2 * 4 + threadIdx.x % 4), i % 2);
  }
  __device__ __forceinline__ static std::uint32_t of_row(std::uint64_t pair, int row) {
    std::uint32_t words[2];
    asm("mov.b64 {%0, %1}, %2;" : "=r"(words[0]), "=r"(words[1]) : "l"(pair));
    return words[row];
  }

 private:
  const std::byte* tile_;
};

// Each byte less `offset`, signed. No byte is above 127.
__device__ __forceinline__ std::uint32_t bytes_less(std::uint32_t bytes, std::uint32_t offset) {
  return (bytes + (128 - offset) * 0x01010101) ^ 0x80808080;
}

// The doubled values of the e2m1 codes in a word's low or high nibbles.
__device__ __forceinline__ std::uint32_t doubled_e2m1_bytes(std::uint32_t word, int half) {
  const auto of_four = [](std::uint32_t codes) {
    const std::uint32_t positive = __byte_perm(0x03020100, 0x0C080604, codes & 0x7777);
    const std::uint32_t negative = __byte_perm(0xFDFEFF00, 0xF4F8FAFC, codes & 0x7777);
    return __byte_perm(positive, negative, 0x3210 | (codes >> 1 & 0x4444));
  };
  return __byte_perm(of_four(word), of_four(word >> 16), half == 0 ? 0x6420 : 0x7531);
}

__device__ __forceinline__ float f16_of_row(std::uint32_t pair, int row) {
  return arith::widen(static_cast<std::uint16_t>(pair >> 16 * row), DType::f16);
}

// Its factors are for each piece that has a dot product of its own, and for each row.
template <class Factor, int kPieces>
struct SubBlock {
  std::uint32_t codes[4] = {};
  Factor factors[kPieces][2] = {};
};

// Eight blocks of 32. If K ends after the first few, the others count as zeros.
template <WeightFormat kFormat>
class ShortBlocks {
 public:
  static constexpr int kBytes = kSubBlocks * weights::kTileRows * weights::traits(kFormat).block_bytes;
  static constexpr int kPieces = 1;
  using Partial = float;
  using Sub = SubBlock<float, kPieces>;

  __device__ __forceinline__ ShortBlocks(const std::byte* tiles, int blocks)
      : tiles_(tiles), blocks_(blocks) {}

  [[nodiscard]] __device__ __forceinline__ Sub sub_block(int sub) const {
    Sub held;
    if (sub > 0 && sub >= blocks_) return held;
    const TileLines tile(tiles_ + sub * (kBytes / kSubBlocks));
#pragma unroll
    for (int i = 0; i < 4; ++i) held.codes[i] = codes_of(tile, i);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      held.factors[0][row] = kFormat == WeightFormat::gguf_mxfp4
                                 ? weights::halved_power(tile.line<std::uint16_t>(kWords) >> 8 * row & 255)
                                 : f16_of_row(tile.line<std::uint32_t>(kWords), row);
    }
    return held;
  }

  __device__ __forceinline__ static float fold(float partial, int dot, float scale, float unit) {
    return weights::add_block(partial, scale, unit, static_cast<float>(dot));
  }
  [[nodiscard]] __device__ __forceinline__ static float finish(float partial, int /*row*/,
                                                               const auto& /*tail*/) {
    return partial;
  }

 private:
  static constexpr int kWords = weights::traits(kFormat).words();

  __device__ __forceinline__ static std::uint32_t codes_of(const TileLines& tile, int i) {
    if (kFormat == WeightFormat::q8_0) return tile.word(0, i);
    const std::uint32_t word = tile.word(kFormat == WeightFormat::q5_0 ? 1 : 0, i % 2);
    if (kFormat == WeightFormat::gguf_mxfp4) return doubled_e2m1_bytes(word, i / 2);
    const std::uint32_t low = word >> i / 2 * 4 & 0x0F0F0F0F;
    if (kFormat == WeightFormat::q4_0) return bytes_less(low, 8);
    const std::uint32_t fifth =
        TileLines::of_row(tile.line(0), i % 2) >> (i / 2 * 4 + threadIdx.x % 4) & 0x01010101;
    return bytes_less(low | fifth << 4, 16);
  }

  const std::byte* tiles_;
  int blocks_;
};

// A block of 256.
template <WeightFormat kFormat, int kPiecesOfSubBlock>
struct LongBlock {
  static constexpr int kBytes = weights::kTileRows * weights::traits(kFormat).block_bytes;
  static constexpr int kPieces = kPiecesOfSubBlock;
  using Partial = int;
  using Sub = SubBlock<int, kPieces>;

  __device__ __forceinline__ static int fold(int partial, int dot, int factor, float /*unit*/) {
    return partial + factor * dot;
  }
};

// Q4_K or Q5_K.
template <WeightFormat kFormat>
class BlockWithMinimums : public LongBlock<kFormat, 1> {
 public:
  __device__ __forceinline__ BlockWithMinimums(const std::byte* tile, int /*blocks*/)
      : tile_(tile), six_{six_bits_of(0), six_bits_of(1)}, scales_(tile_.line(0)) {}

  [[nodiscard]] __device__ __forceinline__ SubBlock<int, 1> sub_block(int sub) const {
    constexpr bool kHasFifthBits = kFormat == WeightFormat::q5_k;
    SubBlock<int, 1> held;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      held.codes[i] = tile_.word((kHasFifthBits ? 12 : 4) + sub / 2 * 8, i) >> sub % 2 * 4 & 0x0F0F0F0F;
      if (kHasFifthBits) held.codes[i] |= (tile_.word(4, i) >> sub & 0x01010101) << 4;
    }
#pragma unroll
    for (int row = 0; row < 2; ++row)
      held.factors[0][row] = static_cast<int>(__byte_perm(six_[row].scales[sub / 4], 0, 0x4440 + sub % 4));
    return held;
  }

  [[nodiscard]] __device__ __forceinline__ float finish(int partial, int row, const auto& tail) const {
    const int4 sums = tail.template at<int4>(0);
    const auto low = static_cast<int>(six_[row].minimums[0]);
    const auto high = static_cast<int>(six_[row].minimums[1]);
    const int lowered =
        __dp2a_hi(sums.w, high, __dp2a_lo(sums.z, high, __dp2a_hi(sums.y, low, __dp2a_lo(sums.x, low, 0))));
    const std::uint32_t scales = TileLines::of_row(scales_, row);
    return weights::part_of_block(f16_of_row(scales, 0), static_cast<float>(partial), f16_of_row(scales, 1),
                                  static_cast<float>(lowered), tail.template at<float>(16));
  }

 private:
  [[nodiscard]] __device__ __forceinline__ weights::SixBitScales six_bits_of(int row) const {
    return {TileLines::of_row(tile_.line(1), row), TileLines::of_row(tile_.line(2), row),
            TileLines::of_row(tile_.line(3), row)};
  }

  TileLines tile_;
  weights::SixBitScales six_[2];
  std::uint64_t scales_;  // of each row: the codes', and the minimums'
};

// Q6_K, which has a factor for each 16.
class SixBitBlock : public LongBlock<WeightFormat::q6_k, 2> {
 public:
  __device__ __forceinline__ SixBitBlock(const std::byte* tile, int /*blocks*/)
      : tile_(tile), scales_(tile_.line<std::uint32_t>(52)) {}

  [[nodiscard]] __device__ __forceinline__ Sub sub_block(int sub) const {
    Sub held;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const std::uint32_t low = tile_.word(sub / 4 * 16 + sub % 2 * 8, i) >> sub % 4 / 2 * 4 & 0x0F0F0F0F;
      const std::uint32_t high = tile_.word(32 + sub / 4 * 8, i) >> sub % 4 * 2 & 0x03030303;
      held.codes[i] = bytes_less(low | high << 4, 32);
      const std::uint32_t factors = TileLines::of_row(tile_.line(48 + sub / 2), i % 2);
      held.factors[i / 2][i % 2] = static_cast<int>(factors << (3 - sub % 2 * 2 - i / 2) * 8) >> 24;
    }
    return held;
  }

  [[nodiscard]] __device__ __forceinline__ float finish(int partial, int row, const auto& tail) const {
    return weights::part_of_block(f16_of_row(scales_, row), static_cast<float>(partial),
                                  tail.template at<float>(16));
  }

 private:
  TileLines tile_;
  std::uint32_t scales_;
};

// Calls `use` with the format's class.
inline auto with_part_weights(WeightFormat format, const auto& use) {
  using enum WeightFormat;
  if (format == q8_0) return use(std::type_identity<ShortBlocks<q8_0>>{});
  if (format == q4_0) return use(std::type_identity<ShortBlocks<q4_0>>{});
  if (format == q5_0) return use(std::type_identity<ShortBlocks<q5_0>>{});
  if (format == q4_k) return use(std::type_identity<BlockWithMinimums<q4_k>>{});
  if (format == q5_k) return use(std::type_identity<BlockWithMinimums<q5_k>>{});
  if (format == q6_k) return use(std::type_identity<SixBitBlock>{});
  return use(std::type_identity<ShortBlocks<gguf_mxfp4>>{});
}

// The part after a run's last.
__device__ __forceinline__ int end_of_run(const WeightsParams& params, int run) {
  return static_cast<int>(
      arith::ceil_div<std::uint32_t>(params.schedule.first_k(run + 1), weights::kPartDepth));
}

}  // namespace repro::cuda
