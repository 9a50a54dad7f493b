// One part of a product with GGUF's blocks: 16 rows of weights by 8 rows of a, on the int8 tensor cores.
#pragma once

#include <type_traits>

#include "kernels/ptx/mma_bytes.cuh"
#include "kernels/weights/cuda/params.hpp"

namespace repro::cuda {

inline constexpr int kSubBlocks = weights::kPartDepth / weights::kSubBlock;

// A lane's share of 8 rows of a. Lane 4 g + q multiplies row g's codes, and gets the sums of rows 2 q and 2 q
// + 1.
struct PartActivations {
  __device__ __forceinline__ PartActivations(const ActivationPart& multiplied, const ActivationPart& first,
                                             const ActivationPart& second) {
#pragma unroll
    for (int pair = 0; pair < kSubBlocks / 2; ++pair)
      copy_four(codes + 4 * pair, multiplied.codes[pair][threadIdx.x % 4]);
#pragma unroll
    for (int i = 0; i < kSubBlocks; i += 4) {
      copy_four(tails[0] + i, first.tail + i);
      copy_four(tails[1] + i, second.tail + i);
    }
  }

  __device__ __forceinline__ static void copy_four(std::uint32_t* target, const std::uint32_t* source) {
    const uint4 four = *reinterpret_cast<const uint4*>(source);
    target[0] = four.x, target[1] = four.y, target[2] = four.z, target[3] = four.w;
  }

  std::uint32_t codes[2 * kSubBlocks];
  std::uint32_t tails[2][kSubBlocks];
};

// Lane 4 g + q reads rows 2 g and 2 g + 1 of a tile. Its fragment of a sub-block is their words q and q + 4.
class TileLines {
 public:
  __device__ __forceinline__ explicit TileLines(const std::byte* tile) : tile_(tile) {}

  template <class Pair = uint2>
  [[nodiscard]] __device__ __forceinline__ Pair line(unsigned index) const {
    return weights::entry_at<Pair>(tile_ + index * weights::kBlockLineBytes, threadIdx.x % 32 / 4);
  }
  // Word `i` of the fragment, from a sub-block that starts at line `first`.
  [[nodiscard]] __device__ __forceinline__ std::uint32_t word(int first, int i) const {
    return of_row(line(first + i / 2 * 4 + threadIdx.x % 4), i % 2);
  }
  __device__ __forceinline__ static std::uint32_t of_row(uint2 pair, int row) {
    return row == 0 ? pair.x : pair.y;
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

// Eight blocks of 32.
template <WeightFormat kFormat>
class ShortBlocks {
 public:
  static constexpr int kBytes = kSubBlocks * weights::kBlockRows * weights::traits(kFormat).block_bytes;

  // K may end after the first few. The others then count as zeros.
  __device__ __forceinline__ void load(const std::byte* tiles, int blocks) {
#pragma unroll
    for (int block = 0; block < kSubBlocks; ++block) {
      const TileLines tile(tiles + (block < blocks ? block : 0) * kTileBytes);
#pragma unroll
      for (int i = 0; i < 4; ++i) codes_[block][i] = codes_of(tile, i);
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        const float scale = kFormat == WeightFormat::gguf_mxfp4
                                ? weights::halved_power(tile.line<std::uint16_t>(kWords) >> 8 * row & 255)
                                : f16_of_row(tile.line<std::uint32_t>(kWords), row);
        scales_[block][row] = block < blocks ? scale : 0;
      }
    }
  }

  __device__ __forceinline__ void multiply(const PartActivations& x, float (&part)[4]) const {
    // Added to the bits of this float, a small integer needs no conversion.
    constexpr float kBase = 0x1.8p23F;
    constexpr int kBaseBits = 0x4B400000;
#pragma unroll
    for (float& sum : part) sum = 0;
#pragma unroll
    for (int block = 0; block < kSubBlocks; ++block) {
      int dots[4] = {kBaseBits, kBaseBits, kBaseBits, kBaseBits};
      ptx::mma_bytes<true, true>(dots, codes_[block], x.codes[2 * block], x.codes[2 * block + 1]);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        part[i] = weights::add_block(part[i], scales_[block][i / 2], __uint_as_float(x.tails[i % 2][block]),
                                     __int_as_float(dots[i]) - kBase);
    }
  }

 private:
  static constexpr int kWords = weights::traits(kFormat).words();
  static constexpr int kTileBytes = kBytes / kSubBlocks;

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

  std::uint32_t codes_[kSubBlocks][4];
  float scales_[kSubBlocks][2];
};

// A block of Q4_K or Q5_K.
template <bool kHasFifthBits>
class BlockWithMinimums {
 public:
  static constexpr int kBytes =
      weights::kBlockRows *
      weights::traits(kHasFifthBits ? WeightFormat::q5_k : WeightFormat::q4_k).block_bytes;

  __device__ __forceinline__ void load(const std::byte* start, int /*blocks*/) {
    const TileLines tile(start);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const auto word = [&](int index) { return TileLines::of_row(tile.line(index), row); };
      const weights::SixBitScales six(word(1), word(2), word(3));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        scales_[row][half] = f16_of_row(word(0), half);
        minimums_[row][half] = static_cast<int>(six.minimums[half]);
      }
#pragma unroll
      for (int sub = 0; sub < kSubBlocks; ++sub)
        factors_[sub][row] = static_cast<int>(six.scales[sub / 4] >> sub % 4 * 8 & 255);
    }
#pragma unroll
    for (int sub = 0; sub < kSubBlocks; ++sub) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        codes_[sub][i] = tile.word((kHasFifthBits ? 12 : 4) + sub / 2 * 8, i) >> sub % 2 * 4 & 0x0F0F0F0F;
        if (kHasFifthBits) codes_[sub][i] |= (tile.word(4, i) >> sub & 0x01010101) << 4;
      }
    }
  }

  __device__ __forceinline__ void multiply(const PartActivations& x, float (&part)[4]) const {
    int totals[4] = {};
#pragma unroll
    for (int sub = 0; sub < kSubBlocks; ++sub) {
      int dots[4] = {};
      ptx::mma_bytes<true, true>(dots, codes_[sub], x.codes[2 * sub], x.codes[2 * sub + 1]);
#pragma unroll
      for (int i = 0; i < 4; ++i) totals[i] += factors_[sub][i / 2] * dots[i];
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const std::uint32_t* const tail = x.tails[i % 2];
      int lowered = 0;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        lowered = __dp2a_lo(static_cast<int>(tail[2 * half]), minimums_[i / 2][half], lowered);
        lowered = __dp2a_hi(static_cast<int>(tail[2 * half + 1]), minimums_[i / 2][half], lowered);
      }
      part[i] = weights::part_of_block(scales_[i / 2][0], static_cast<float>(totals[i]), scales_[i / 2][1],
                                       static_cast<float>(lowered), __uint_as_float(tail[4]));
    }
  }

 private:
  std::uint32_t codes_[kSubBlocks][4];
  int factors_[kSubBlocks][2];
  int minimums_[2][2];  // a byte for each sub-block
  float scales_[2][2];  // of each row: the codes', and the minimums'
};

// A block of Q6_K, which has a factor for each 16.
class SixBitBlock {
 public:
  static constexpr int kBytes = weights::kBlockRows * weights::traits(WeightFormat::q6_k).block_bytes;

  __device__ __forceinline__ void load(const std::byte* start, int /*blocks*/) {
    const TileLines tile(start);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      factors_[i] = tile.line(48 + i);
#pragma unroll
      for (int sub = 0; sub < kSubBlocks; ++sub) {
        const std::uint32_t low = tile.word(sub / 4 * 16 + sub % 2 * 8, i) >> sub % 4 / 2 * 4 & 0x0F0F0F0F;
        const std::uint32_t high = tile.word(32 + sub / 4 * 8, i) >> sub % 4 * 2 & 0x03030303;
        codes_[sub][i] = bytes_less(low | high << 4, 32);
      }
    }
    scales_ = tile.line<std::uint32_t>(52);
  }

  __device__ __forceinline__ void multiply(const PartActivations& x, float (&part)[4]) const {
    int totals[4] = {};
#pragma unroll
    for (int sixteen = 0; sixteen < 2 * kSubBlocks; ++sixteen) {
      const std::uint32_t* const codes = codes_[sixteen / 2] + sixteen % 2 * 2;
      int dots[4] = {};
      ptx::mma_16_bytes(dots, codes[0], codes[1], x.codes[sixteen]);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        totals[i] +=
            static_cast<std::int8_t>(TileLines::of_row(factors_[sixteen / 4], i / 2) >> sixteen % 4 * 8) *
            dots[i];
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      part[i] = weights::part_of_block(f16_of_row(scales_, i / 2), static_cast<float>(totals[i]),
                                       __uint_as_float(x.tails[i % 2][4]));
  }

 private:
  std::uint32_t codes_[kSubBlocks][4];
  uint2 factors_[4];
  std::uint32_t scales_;
};

// Calls `use` with the class that holds a lane's share of a part of this format.
inline auto with_part_weights(WeightFormat format, const auto& use) {
  if (format == WeightFormat::q8_0) return use(std::type_identity<ShortBlocks<WeightFormat::q8_0>>{});
  if (format == WeightFormat::q4_0) return use(std::type_identity<ShortBlocks<WeightFormat::q4_0>>{});
  if (format == WeightFormat::q5_0) return use(std::type_identity<ShortBlocks<WeightFormat::q5_0>>{});
  if (format == WeightFormat::q4_k) return use(std::type_identity<BlockWithMinimums<false>>{});
  if (format == WeightFormat::q5_k) return use(std::type_identity<BlockWithMinimums<true>>{});
  if (format == WeightFormat::q6_k) return use(std::type_identity<SixBitBlock>{});
  return use(std::type_identity<ShortBlocks<WeightFormat::gguf_mxfp4>>{});
}

// Where a strip's parts lie. Only the last may be short.
struct PartSpans {
  __device__ __forceinline__ explicit PartSpans(const weights::Layout& layout)
      : tiles(layout.tile_depth == weights::kPartDepth ? 1 : kSubBlocks),
        bytes(tiles * layout.tile_bytes),
        tiles_in_strip(static_cast<int>(layout.tiles_in_strip)) {}

  [[nodiscard]] __device__ __forceinline__ int tiles_of(int part) const {
    return min(tiles, tiles_in_strip - part * tiles);
  }

  int tiles;
  int bytes;
  int tiles_in_strip;
};

// The part after a run's last.
__device__ __forceinline__ int end_of_run(const WeightsParams& params, int run) {
  return static_cast<int>(
      arith::ceil_div<std::uint32_t>(params.schedule.first_k(run + 1), weights::kPartDepth));
}

}  // namespace repro::cuda
