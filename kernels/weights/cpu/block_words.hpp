// What weights::Block reads, but four codes at a time. `word(i)` gives word i of a block, or a vector of that
// word of several rows.
#pragma once

#include "kernels/arith/dispatch.hpp"
#include "kernels/weights/blocks.hpp"

namespace repro::cpu {

inline constexpr int kSubBlockWords = weights::kSubBlock / 4;

template <WeightFormat kFormat, class ReadWord>
struct BlockWords {
  // Codes 4 i to 4 i + 3 of a sub-block, a byte each, as they are stored: only Q8_0's have a sign.
  [[nodiscard, gnu::always_inline]] auto codes(int sub, int i) const {
    if constexpr (kFormat == WeightFormat::q8_0) {
      return word(i);
    } else if constexpr (kFormat == WeightFormat::q4_0 || kFormat == WeightFormat::gguf_mxfp4) {
      return nibbles(i % 4, i / 4);
    } else if constexpr (kFormat == WeightFormat::q5_0) {
      return nibbles(1 + i % 4, i / 4) | high_bits(0, i, 1);
    } else if constexpr (kFormat == WeightFormat::q4_k) {
      return nibbles(4 + sub / 2 * 8 + i, sub % 2);
    } else if constexpr (kFormat == WeightFormat::q5_k) {
      return nibbles(12 + sub / 2 * 8 + i, sub % 2) | high_bits(4 + i, sub, 1);
    } else {
      return nibbles(sub / 4 * 16 + sub % 2 * 8 + i, sub % 4 / 2) |
             high_bits(32 + sub / 4 * 8 + i, sub % 4 * 2, 2);
    }
  }

  // Of a block of 256, in two's complement. Only in Q6_K do the halves of a sub-block differ.
  [[nodiscard, gnu::always_inline]] auto factor(int sub, int half) const {
    if constexpr (kFormat == WeightFormat::q6_k) {
      return ((word(48 + sub / 2) >> (sub % 2 * 16 + half * 8) & 255) ^ 128) - 128;
    } else {
      return six_bits(0, sub);
    }
  }
  [[nodiscard, gnu::always_inline]] auto minimum(int sub) const { return six_bits(1, sub); }

  [[nodiscard, gnu::always_inline]] auto nibbles(int index, int half) const {
    return word(index) >> 4 * half & 0x0F0F0F0F;
  }
  // `count` bits of each byte from `first` on, moved to just above a nibble.
  [[nodiscard, gnu::always_inline]] auto high_bits(int index, int first, int count) const {
    return (first < 4 ? word(index) << (4 - first) : word(index) >> (first - 4)) &
           0x10101010U * ((1U << count) - 1);
  }
  [[nodiscard, gnu::always_inline]] auto six_bits(int which, int sub) const {
    const int shift = sub % 4 * 8;
    if (sub < 4) return word(1 + which) >> shift & 63;
    return (word(3) >> (shift + 4 * which) & 15) | (word(1 + which) >> (shift + 2) & 48);
  }

  ReadWord word;
};

template <WeightFormat kFormat>
struct BlockShape {
  static constexpr weights::FormatTraits kTraits = weights::traits(kFormat);
  static constexpr int kDepth = kTraits.block;
  static constexpr int kSubBlocks = kDepth / weights::kSubBlock;
  static constexpr int kTileBytes = weights::kTileRows * kTraits.block_bytes;
  static constexpr int kScalesAt = kTraits.words() * weights::kBlockLineBytes;
  static constexpr bool kHasMinimums = kFormat == WeightFormat::q4_k || kFormat == WeightFormat::q5_k;
  // The pieces of a sub-block that have a factor of their own.
  static constexpr int kPieces = kFormat == WeightFormat::q6_k ? 2 : 1;
  // Scales take less than a bit for each weight.
  static constexpr int kCodeBits = 8 * kTraits.block_bytes / kDepth;
  // The stored code that stands for 0.
  static constexpr bool kIsCentred =
      kFormat == WeightFormat::q4_0 || kFormat == WeightFormat::q5_0 || kFormat == WeightFormat::q6_k;
  static constexpr int kZero = kIsCentred ? 1 << (kCodeBits - 1) : 0;
};

// Calls `work` with one of GGUF's formats as a compile-time constant.
template <class Work>
auto with_block_format(WeightFormat format, const Work& work) {
  switch (format) {
    case WeightFormat::q4_0: return work(arith::Constant<WeightFormat::q4_0>{});
    case WeightFormat::q5_0: return work(arith::Constant<WeightFormat::q5_0>{});
    case WeightFormat::q4_k: return work(arith::Constant<WeightFormat::q4_k>{});
    case WeightFormat::q5_k: return work(arith::Constant<WeightFormat::q5_k>{});
    case WeightFormat::q6_k: return work(arith::Constant<WeightFormat::q6_k>{});
    case WeightFormat::gguf_mxfp4: return work(arith::Constant<WeightFormat::gguf_mxfp4>{});
    default: return work(arith::Constant<WeightFormat::q8_0>{});
  }
}

}  // namespace repro::cpu
