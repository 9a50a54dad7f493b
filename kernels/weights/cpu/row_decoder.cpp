// Codes are first put in the order of k, in a type that the line kernels widen. Then they are scaled in f32.
#include "kernels/weights/cpu/row_decoder.hpp"

#include <algorithm>
#include <bit>

#include "kernels/weights/cpu/block_words.hpp"
#include "kernels/weights/decoding.hpp"

namespace repro::cpu {
namespace {

// A lane for each k of half a step.
using EightHalves [[gnu::vector_size(16)]] = std::uint16_t;
using FourWords [[gnu::vector_size(16)]] = std::uint32_t;

// In f16, an integer code becomes this much more, and a float one this many times smaller.
constexpr float kIntegerCodeExcess = 1024;
constexpr std::uint16_t kIntegerCodeExcessBits = 0x6400;
constexpr float kE4m3Shrinkage = 0x1p8F;
constexpr float kE2m1Shrinkage = 0x1p14F;

constexpr int kPieceWords = weights::kThreadPieceBytes / 4;
constexpr int kPiecesBytes = weights::kTileThreads * weights::kThreadPieceBytes;

// The first pieces of a row's four threads. They fill a cache line, and their next lie kPiecesBytes further.
const std::byte* pieces_of_row(const std::byte* tile, int row) {
  return tile + row / 2 * 4 * weights::kThreadPieceBytes;
}

// Calls visit(word, words) for each of a thread's `count` words, with that word of each of the four threads.
void for_each_word(const std::byte* pieces, int count, const auto& visit) {
  const auto low = [](FourWords x, FourWords y) { return __builtin_shufflevector(x, y, 0, 4, 1, 5); };
  const auto high = [](FourWords x, FourWords y) { return __builtin_shufflevector(x, y, 2, 6, 3, 7); };
  for (int word = 0; word < count; word += kPieceWords, pieces += kPiecesBytes) {
    const auto of = [pieces](int thread) { return weights::entry_at<FourWords>(pieces, thread); };
    visit(word, low(low(of(0), of(2)), low(of(1), of(3))));
    visit(word + 1, high(low(of(0), of(2)), low(of(1), of(3))));
    visit(word + 2, low(high(of(0), of(2)), high(of(1), of(3))));
    visit(word + 3, high(high(of(0), of(2)), high(of(1), of(3))));
  }
}

template <int kPair>
EightHalves e2m1_in_f16(EightHalves words) {
  const auto moved = [words](int bit, int to) {
    const int from = weights::place_of_code_bit(true, kPair, bit);
    const auto mask = static_cast<std::uint16_t>(1 << to);
    return (from < to ? words << (to - from) : words >> (from - to)) & mask;
  };
  return moved(0, 9) | moved(1, 10) | moved(2, 11) | moved(3, 15);
}

// The codes of one row of a tile, as f16.
[[gnu::flatten]] void unpack_tile_row(const weights::Layout& layout, const std::byte* tile, int row,
                                      EightHalves* codes) {
  constexpr int kSteps = weights::kTileDepth / weights::kStepDepth;
  const auto unpack_nibbles = [&](const auto& first_half, const auto& second_half) {
    for_each_word(pieces_of_row(tile, row), kSteps, [&](int step, FourWords words) {
      codes[2 * step] = first_half(reinterpret_cast<EightHalves>(words));
      codes[2 * step + 1] = second_half(reinterpret_cast<EightHalves>(words));
    });
  };
  const auto unpack_bytes = [&](const auto& in_f16) {
    for_each_word(pieces_of_row(tile, row), 2 * kSteps, [&](int word, FourWords words) {
      const FourWords pairs = words >> row % 2 * 16;
      codes[word] = in_f16(reinterpret_cast<EightHalves>((pairs & 0xFF) | (pairs & 0xFF00) << 8));
    });
  };
  const auto integer = [](int pair) {
    return [pair](EightHalves words) { return (words >> 4 * pair & 15) | kIntegerCodeExcessBits; };
  };

  if (layout.format == WeightFormat::int4) return unpack_nibbles(integer(row % 2), integer(row % 2 + 2));
  if (layout.format == WeightFormat::int8)
    return unpack_bytes([](EightHalves bytes) { return bytes | kIntegerCodeExcessBits; });
  if (layout.format == WeightFormat::fp8) {
    return unpack_bytes([](EightHalves bytes) {
      return (bytes & 0x80) << 8 | (bytes & 0x7F) << 7 |
             reinterpret_cast<EightHalves>((bytes & 0x7F) == 0x7F);
    });
  }
  row % 2 == 0 ? unpack_nibbles(e2m1_in_f16<0>, e2m1_in_f16<2>)
               : unpack_nibbles(e2m1_in_f16<1>, e2m1_in_f16<3>);
}

// As weights::sum_rounded_to_odd, in f32 and with no branch. Nothing may overflow.
float odd_sum_in_f32(float x, float y) {
  const float sum = x + y;
  const float y_taken = sum - x;
  const auto error = std::bit_cast<std::uint32_t>((x - (sum - y_taken)) + (y - y_taken));
  const auto bits = std::bit_cast<std::uint32_t>(sum);
  const std::uint32_t is_inexact = error << 1 != 0 ? 1 : 0;
  return std::bit_cast<float>((bits - ((error ^ bits) >> 31 & is_inexact)) | is_inexact);
}

// Replaces each of a multiple of 16 values. The inner loop's fixed length lets it be vectorised with no tail.
void change_values(float* values, int count, const auto& change) {
  for (int first = 0; first < count; first += weights::kStepDepth, values += weights::kStepDepth) {
    for (int i = 0; i < weights::kStepDepth; ++i) values[i] = change(values[i]);
  }
}

}  // namespace

// Each value is ready for its one rounding into `dtype`.
void RowDecoder::decode_tile(std::int64_t matrix, std::int64_t row, std::int64_t tile, DType dtype,
                             float* values) const {
  using weights::kTileDepth;
  const weights::Layout& layout = weights_.layout;
  const std::byte* const bytes = weights_.tile(matrix, row / weights::kTileRows, tile);
  const auto row_in_tile = static_cast<int>(row % weights::kTileRows);
  // The hardware does not foresee the stride from one tile to the next.
  constexpr int kTilesAhead = 2;
  if (tile + kTilesAhead < layout.tiles_in_strip) {
    const std::byte* const later = bytes + kTilesAhead * weights::kBandStrips * layout.tile_bytes;
    for (int at = 0; at < layout.scales_at; at += kPiecesBytes)
      __builtin_prefetch(pieces_of_row(later, row_in_tile) + at, 0, 2);
    __builtin_prefetch(later + layout.scales_at + row_in_tile * size_of(layout.scale_type), 0, 2);
  }
  alignas(kCacheLine) EightHalves codes[kTileDepth / 8];
  unpack_tile_row(layout, bytes, row_in_tile, codes);
  lines_.widen({codes, DType::f16, 2, kTileDepth}, kTileDepth, values);

  const int group = 1 << layout.group_shift;
  const float of_row = weights::row_scale(weights_, matrix, row);
  for (int k = 0, entry = row_in_tile; k < kTileDepth; k += group, entry += weights::kTileRows) {
    const float scale = weights::scale_in_line(layout, bytes + layout.scales_at, entry, of_row);
    if (layout.format == WeightFormat::fp8 || layout.is_e2m1()) {
      const float shrinkage = layout.is_e2m1() ? kE2m1Shrinkage : kE4m3Shrinkage;
      change_values(values + k, group, [=](float code) { return code * shrinkage * scale; });
      continue;
    }
    const float zero = kIntegerCodeExcess + static_cast<float>(weights::zero_point(layout, bytes, entry));
    change_values(values + k, group, [=](float code) { return (code - zero) * scale; });
    if (layout.extra != WeightExtra::offsets) continue;

    // f32 holds a code times a 16-bit scale exactly, unless that overflows.
    const float offset = weights::scale_in_line(layout, bytes + layout.extras_at, entry, of_row);
    const bool suits_f32 = layout.scale_type != DType::f32 && std::abs(scale) + std::abs(offset) < 0x1p120F;
    if (suits_f32 && dtype == DType::f32) {
      change_values(values + k, group, [=](float product) { return product + offset; });
    } else if (suits_f32) {
      change_values(values + k, group, [=](float product) { return odd_sum_in_f32(product, offset); });
    } else {
      for (int i = k; i < k + group; ++i) {
        const std::uint64_t bits =
            arith::round_to_bits(weights::decoded(weights_, matrix, row, tile * kTileDepth + i), dtype);
        values[i] = dtype == DType::f32 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                                        : arith::widen(static_cast<std::uint16_t>(bits), dtype);
      }
    }
  }
}

template <WeightFormat kFormat>
void RowDecoder::decode_blocks(const std::byte* tiles, int row, int count, float* values) const {
  using Shape = BlockShape<kFormat>;
  constexpr int kPiece = weights::kSubBlock / Shape::kPieces;
  const auto tile_of = [tiles](int k) { return tiles + k / Shape::kDepth * Shape::kTileBytes; };
  const auto words_of = [&](int k) {
    const auto word = [tile = tile_of(k), row](int index) {
      return weights::entry_at<std::uint32_t>(tile + index * weights::kBlockLineBytes, row);
    };
    return BlockWords<kFormat, decltype(word)>{word};
  };

  std::uint32_t codes[weights::kPartDepth / 4];
  for (int k = 0; k < count; k += weights::kSubBlock) {
    for (int i = 0; i < kSubBlockWords; ++i)
      codes[k / 4 + i] = words_of(k).codes(k % Shape::kDepth / weights::kSubBlock, i);
  }
  if constexpr (kFormat == WeightFormat::gguf_mxfp4) {
    // As weights::doubled_e2m1, with no shift that differs between lanes.
    auto* const bytes = reinterpret_cast<std::int8_t*>(codes);
    for (int k = 0; k < count; ++k) {
      const auto low = static_cast<std::int8_t>(bytes[k] & 7);
      const auto magnitude = static_cast<std::int8_t>(low == 7 ? 12 : low > 4 ? 2 * low - 4 : low);
      bytes[k] = static_cast<std::int8_t>(bytes[k] > 7 ? -magnitude : magnitude);
    }
  }
  lines_.widen({codes, DType::i8, 1, count}, count, values);

  for (int first = 0; first < count; first += Shape::kDepth) {
    const weights::Block block(kFormat, tile_of(first), row);
    const float scale = block.scale();
    const float minimum_scale = Shape::kHasMinimums ? block.minimum_scale() : 0;
    for (int k = 0; k < Shape::kDepth; k += kPiece) {
      const float factor = scale * static_cast<float>(block.factor(k));
      const float minimum = Shape::kHasMinimums ? minimum_scale * static_cast<float>(block.minimum(k)) : 0;
      change_values(values + first + k, kPiece,
                    [=](float code) { return factor * (code - Shape::kZero) - minimum; });
    }
  }
}

void RowDecoder::decode(std::int64_t matrix, std::int64_t row, std::int64_t k, const Line<void>& out) const {
  const weights::Layout& layout = weights_.layout;
  const bool is_gguf = weights::traits(layout.format).is_gguf();
  alignas(kCacheLine) float values[weights::kPartDepth];
  for (int done = 0, count = 0; done < out.count; done += count, k += count) {
    const int skipped = is_gguf ? 0 : static_cast<int>(k % weights::kTileDepth);
    count = std::min(out.count - done, is_gguf ? weights::kPartDepth : weights::kTileDepth - skipped);
    if (is_gguf) {
      with_block_format(
          layout.format, [&]<WeightFormat kFormat>(std::integral_constant<WeightFormat, kFormat>) {
            decode_blocks<kFormat>(
                weights_.tile(matrix, row / weights::kTileRows, k / BlockShape<kFormat>::kDepth),
                static_cast<int>(row % weights::kTileRows), count, values);
          });
    } else {
      decode_tile(matrix, row, k / weights::kTileDepth, out.dtype, values);
    }
    lines_.store(values + skipped, {moved_by(out.data, done * out.stride), out.dtype, out.stride, count});
  }
}

}  // namespace repro::cpu
