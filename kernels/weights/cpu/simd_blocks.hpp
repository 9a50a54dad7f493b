// Products of GGUF's blocks in SIMD, with a row of weights in each lane. So every lane follows the rules of
// blocks.hpp by itself, and nothing is added across lanes.
//
// 32 k of weights are unpacked into registers, and every row of a passes by them. The sums stay in L1.
#pragma once

#include "kernels/weights/cpu/block_words.hpp"
#include "kernels/weights/cpu/byte_isa.hpp"
#include "kernels/weights/cpu/simd_activations.hpp"

namespace repro::cpu {

template <class Isa, WeightFormat kFormat>
class SimdBlocks {
  using Slabs = SimdSlabs<Isa, float>;
  using Shape = BlockShape<kFormat>;
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Words = typename Isa::Words;

  static constexpr int kLanes = Slabs::kLanes;
  static constexpr int kVectors = Isa::kVectors;
  static constexpr int kPartSubBlocks = weights::kPartDepth / weights::kSubBlock;
  static constexpr int kPartBytes = weights::kPartDepth / Shape::kDepth * Shape::kTileBytes;

  static constexpr bool kIsQ8 = kFormat == WeightFormat::q8_0;
  static constexpr bool kIsMxfp4 = kFormat == WeightFormat::gguf_mxfp4;
  // The unpacked code that stands for 0, and the greatest magnitude of any.
  static constexpr int kZero = kIsMxfp4 ? 12 : kIsQ8 && !Isa::kTakesSignedWeights ? 128 : Shape::kZero;
  static constexpr int kGreatest = kIsMxfp4 ? 24 : kIsQ8 ? 128 : (1 << Shape::kCodeBits) - 1;

 public:
  static void quantise(const float* values, int depth, ActivationCodes* out, int stride) {
    SimdActivations<Isa>::template quantise<Shape::kDepth>(values, depth, out, stride, kZero, Shape::kPieces);
  }

  static void add_parts(const BlockRun& run) {
    const std::int64_t run_bytes = std::int64_t{run.depth} / Shape::kDepth * Shape::kTileBytes;
    Ints parts[kBlockTileRows][kVectors];
    __builtin_memset(parts, 0, run.rows * sizeof parts[0]);
    for (int band = 0; band < run.cols; band += kBandCols) {
      for (int k = 0; k < run.depth; k += weights::kPartDepth) {
        const std::int64_t offset = std::int64_t{k} / weights::kPartDepth * kPartBytes;
        // The next part is prefetched. After the run's last comes the first of the next band.
        const std::int64_t ahead =
            offset + kPartBytes < run_bytes ? kPartBytes : kPartBytes - run_bytes + 2 * run.strip_bytes;
        for (int col = band; col < Slabs::min(band + kBandCols, run.cols); col += kVectors * kLanes) {
          Part part{
              {},       ahead,          run.activations + std::int64_t{k} / weights::kSubBlock * run.rows,
              run.rows, run.sums + col, run.sums_stride,
              parts};
          for (int v = 0; v < kVectors; ++v) {
            // Past the last strip, any weights will do.
            const unsigned first = col + v * kLanes < run.cols ? col + v * kLanes : col;
            part.weights[v] = {run.tiles + first / weights::kTileRows * run.strip_bytes + offset,
                               first % weights::kTileRows};
          }
          if constexpr (Shape::kSubBlocks == 1) {
            add_short_blocks(part, Slabs::min(run.depth - k, weights::kPartDepth) / weights::kSubBlock);
          } else {
            add_long_block(part);
          }
        }
      }
    }
  }

 private:
  // A vector's rows of one tile.
  struct Lanes {
    [[gnu::always_inline]] Words operator()(int word) const {
      return Slabs::template load<Words>(tile + word * weights::kBlockLineBytes + 4 * first_row);
    }

    const std::byte* tile;
    std::size_t first_row;
  };
  using Block = BlockWords<kFormat, Lanes>;
  using Codes = Words[kVectors][kSubBlockWords];

  // 256 k of kVectors vectors of weights.
  struct Part {
    Lanes weights[kVectors];
    std::int64_t ahead;  // in bytes, of the weights to prefetch
    const ActivationCodes* activations;
    int rows;
    float* sums;
    int sums_stride;
    Ints (*parts)[kVectors];  // for each row of a: f32 for short blocks; all zero between parts
  };

  [[gnu::always_inline]] static Floats to_floats(auto integers) {
    return __builtin_convertvector(reinterpret_cast<Ints>(integers), Floats);
  }

  // Each vector takes its share of a part, over that part's sub-blocks.
  [[gnu::always_inline]] static void prefetch(const Part& part, int v, int sub) {
    constexpr int kRowBytes = (kPartBytes / weights::kTileRows + kPartSubBlocks - 1) / kPartSubBlocks;
    const Lanes& lanes = part.weights[v];
    const auto first = reinterpret_cast<std::intptr_t>(lanes.tile + lanes.first_row * kRowBytes) +
                       part.ahead + sub * weights::kTileRows * kRowBytes;
#pragma GCC unroll 16
    for (int at = 0; at < kLanes * kRowBytes; at += kCacheLine) Slabs::prefetch(first + at);
  }

  [[gnu::always_inline]] static void unpack(const Lanes& lanes, int sub, Words (&codes)[kSubBlockWords]) {
    // Each is kZero more than weights::doubled_e2m1.
    constexpr SixteenBytes kDoubledValues{12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};
#pragma GCC unroll 8
    for (int i = 0; i < kSubBlockWords; ++i) {
      codes[i] = Block{lanes}.codes(sub, i);
      if constexpr (kIsMxfp4) codes[i] = Isa::look_up(kDoubledValues, codes[i]);
      if constexpr (kIsQ8 && kZero != 0) codes[i] ^= 0x80808080;
    }
  }

  [[gnu::always_inline]] static Floats scale_of(const Lanes& lanes) {
    if constexpr (Shape::kHasMinimums) {
      return half_of_word(lanes(0));
    } else if constexpr (kIsMxfp4) {
      // As weights::halved_power.
      const Words exponent = Isa::widen_u8(lanes.tile + Shape::kScalesAt + lanes.first_row);
      return reinterpret_cast<Floats>(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
    } else {
      return Isa::widen_f16(lanes.tile + Shape::kScalesAt + 2 * lanes.first_row);
    }
  }

  [[gnu::always_inline]] static Floats half_of_word(Words words) {
    const auto halves = __builtin_convertvector(words, typename Isa::Halves);
    return Isa::widen_f16(&halves);
  }

  // The exact dot products of one piece of a sub-block.
  [[gnu::always_inline]] static void multiply(const Codes& codes, const ActivationCodes& row, int piece,
                                              Ints (&dots)[kVectors]) {
    constexpr int kWords = kSubBlockWords / Shape::kPieces;
    // So many sums of two products fit in 16 bits.
    constexpr int kMostPairs = INT16_MAX / (2 * 127 * kGreatest);
    [[maybe_unused]] typename Isa::Shorts pairs[kVectors] = {};
#pragma GCC unroll 2
    for (Ints& dot : dots) dot = Ints{} + (kZero == 0 ? 0 : row.starts[piece]);
#pragma GCC unroll 8
    for (int i = 0; i < kWords; ++i) {
      const int word = piece * kWords + i;
      const Words four = Words{} + Slabs::template load<std::uint32_t>(row.codes + 4 * word);
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        if constexpr (Isa::kHasDots) {
          dots[v] = Isa::add_dots(dots[v], codes[v][word], four);
        } else {
          pairs[v] += Isa::template pair_sums<kIsQ8>(codes[v][word], four);
          if ((i + 1) % kMostPairs != 0 && i + 1 < kWords) continue;
          dots[v] += Isa::add_pairs(pairs[v]);
          pairs[v] = typename Isa::Shorts{};
        }
      }
    }
  }

  [[gnu::always_inline]] static void add_to_sum(const Part& part, int row, int v, Floats value) {
    float* const sum = part.sums + row * part.sums_stride + v * kLanes;
    Slabs::store(sum, Slabs::load(sum) + value);
    part.parts[row][v] = Ints{};
  }

  [[gnu::always_inline]] static void add_short_blocks(const Part& part, int blocks) {
    const ActivationCodes* activations = part.activations;
#pragma GCC unroll 1
    for (int block = 0; block < blocks; ++block) {
      Codes codes;
      Floats scales[kVectors];
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        const Lanes lanes{part.weights[v].tile + block * Shape::kTileBytes, part.weights[v].first_row};
        prefetch(part, v, block);
        unpack(lanes, 0, codes[v]);
        scales[v] = scale_of(lanes);
      }
#pragma GCC unroll 1
      for (int row = 0; row < part.rows; ++row, ++activations) {
        Ints dots[kVectors];
        multiply(codes, *activations, 0, dots);
        const float unit = activations->unit;
#pragma GCC unroll 2
        for (int v = 0; v < kVectors; ++v) {
          Ints& sum = part.parts[row][v];
          sum = reinterpret_cast<Ints>(
              Isa::fma(scales[v] * unit, to_floats(dots[v]), reinterpret_cast<Floats>(sum)));
        }
      }
    }
    for (int row = 0; row < part.rows; ++row) {
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v)
        add_to_sum(part, row, v, reinterpret_cast<Floats>(part.parts[row][v]));
    }
  }

  [[gnu::always_inline]] static void add_long_block(const Part& part) {
    const ActivationCodes* activations = part.activations;
#pragma GCC unroll 8
    for (int sub = 0; sub < kPartSubBlocks; ++sub) {
      Codes codes;
      Ints factors[kVectors][Shape::kPieces];
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        prefetch(part, v, sub);
        unpack(part.weights[v], sub, codes[v]);
#pragma GCC unroll 2
        for (int piece = 0; piece < Shape::kPieces; ++piece)
          factors[v][piece] = reinterpret_cast<Ints>(Block{part.weights[v]}.factor(sub, piece));
      }
#pragma GCC unroll 1
      for (int row = 0; row < part.rows; ++row, ++activations) {
        Ints dots[Shape::kPieces][kVectors];
#pragma GCC unroll 2
        for (int piece = 0; piece < Shape::kPieces; ++piece)
          multiply(codes, *activations, piece, dots[piece]);
#pragma GCC unroll 2
        for (int v = 0; v < kVectors; ++v) {
#pragma GCC unroll 2
          for (int piece = 0; piece < Shape::kPieces; ++piece)
            part.parts[row][v] += factors[v][piece] * dots[piece][v];
        }
      }
    }
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) scale_long_block(part, v);
  }

  [[gnu::always_inline]] static void scale_long_block(const Part& part, int v) {
    const Floats scale = scale_of(part.weights[v]);
    [[maybe_unused]] Floats minimums[kPartSubBlocks];
    [[maybe_unused]] Floats minimum_scale;
    if constexpr (Shape::kHasMinimums) {
      minimum_scale = half_of_word(part.weights[v](0) >> 16);
#pragma GCC unroll 8
      for (int sub = 0; sub < kPartSubBlocks; ++sub)
        minimums[sub] = to_floats(Block{part.weights[v]}.minimum(sub));
    }
#pragma GCC unroll 1
    for (int row = 0; row < part.rows; ++row) {
      const ActivationCodes* const activations = part.activations + row;
      const Floats dot = to_floats(part.parts[row][v]);
      if constexpr (Shape::kHasMinimums) {
        // It stays below 2^21, so f32 is exact.
        Floats total{};
#pragma GCC unroll 8
        for (int sub = 0; sub < kPartSubBlocks; ++sub)
          total = Isa::multiply_add(minimums[sub], Slabs::broadcast(activations[sub * part.rows].sum), total);
        add_to_sum(part, row, v, activations->unit * Isa::fma(scale, dot, -(minimum_scale * total)));
      } else {
        add_to_sum(part, row, v, activations->unit * (scale * dot));
      }
    }
  }
};

}  // namespace repro::cpu
