// Filling the tiles of layout.hpp from a checkpoint's tensors, on either device.
#pragma once

#include <cstring>

#include "kernels/weights/problem.hpp"

namespace repro::weights {

// Fills one tile. Several may share that work: each takes every `step`th entry, from its own `first`.
class TilePacker {
 public:
  REPRO_HOST_DEVICE TilePacker(const PackProblem& problem, std::int64_t index, int first, int step)
      : problem_(problem),
        layout_(problem.layout),
        matrix_(index / layout_.tiles_in_strip / layout_.strips),
        strip_(index / layout_.tiles_in_strip % layout_.strips),
        tile_(index % layout_.tiles_in_strip),
        first_(first),
        step_(step),
        out_(problem.out + layout_.tile_at(matrix_, strip_, tile_)) {}

  REPRO_HOST_DEVICE void pack() const {
    if (traits(layout_.format).is_gguf()) return pack_blocks();
    pack_codes();
    pack_scales();
  }

 private:
  REPRO_HOST_DEVICE static void put(std::byte* line, int entry, int bytes, std::uint32_t bits) {
    for (int i = 0; i < bytes; ++i) line[entry * bytes + i] = static_cast<std::byte>(bits >> 8 * i);
  }

  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t element(const Stored& stored, std::int64_t row,
                                                        std::int64_t col) const {
    const std::int64_t index = matrix_ * stored.stride + stored.first.index(row, col);
    const int bytes = size_of(stored.first.dtype);
    const auto* const at = static_cast<const std::uint8_t*>(stored.first.data) + index * bytes;
    std::uint32_t bits = at[0];
    for (int i = 1; i < bytes; ++i) bits |= std::uint32_t{at[i]} << 8 * i;
    return bits;
  }

  // Counted from 0, even if it is stored signed.
  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t code(const Stored& stored, std::int64_t row,
                                                     std::int64_t col) const {
    const int bits = traits(layout_.format).code_bits;
    const int shift = (size_of(stored.first.dtype) == 4 ? 2 : 0) + (bits == 4 ? 1 : 0);
    const int last = (1 << shift) - 1;
    std::int64_t place = 0;
    if (stored.order == CodeOrder::along_rows) {
      place = col & last;
      col >>= shift;
    } else if (stored.order != CodeOrder::one_each) {
      place = stored.order == CodeOrder::awq ? row % 2 * 4 + row % 8 / 2 : row & last;
      row >>= shift;
    }
    const std::uint32_t found = element(stored, row, col) >> place * bits & ((1U << bits) - 1);
    return stored.is_signed ? found ^ 1U << (bits - 1) : found;
  }

  REPRO_HOST_DEVICE static std::uint32_t with_fifth_bits_by_byte(std::uint32_t by_value) {
    std::uint32_t by_byte = 0;
    for (int value = 0; value < 32; ++value) by_byte |= (by_value >> value & 1) << (value % 4 * 8 + value / 4);
    return by_byte;
  }

  REPRO_HOST_DEVICE void pack_blocks() const {
    const FormatTraits format = traits(layout_.format);
    const Stored& codes = problem_.codes;
    for (int entry = first_; entry < (format.words() + 1) * kBlockRows; entry += step_) {
      const int word = entry / kBlockRows;
      const std::int64_t row = strip_ * kBlockRows + entry % kBlockRows;
      const auto read = [&](int offset, int bytes) {
        std::uint32_t bits = 0;
        if (row >= layout_.rows) return bits;
        const std::int64_t at = matrix_ * codes.stride + codes.first.index(row, tile_ * format.block_bytes);
        memcpy(&bits, moved_by(codes.first.data, at + offset), bytes);
        return bits;
      };
      if (word == format.words()) {
        const int bytes = format.scale_bytes();
        put(out_ + word * kBlockLineBytes, entry % kBlockRows, bytes, read(format.scale_at, bytes));
      } else {
        const std::uint32_t bits = read(format.words_at + 4 * word, 4);
        put(out_, entry, 4, layout_.format == WeightFormat::q5_0 && word == 0 ? with_fifth_bits_by_byte(bits) : bits);
      }
    }
  }

  // Both codes, in the low byte of each half.
  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t pair_of(int thread, int step, int pair) const {
    const std::int64_t row = strip_ * kTileRows + thread / 4 * 2 + pair % 2;
    const std::int64_t k = tile_ * kTileDepth + step * kStepDepth + pair / 2 * 8 + thread % 4 * 2;
    if (row >= layout_.rows || k >= layout_.cols) return 0;
    return code(problem_.codes, row, k) | code(problem_.codes, row, k + 1) << 16;
  }

  REPRO_HOST_DEVICE void pack_codes() const {
    const bool is_e2m1 = layout_.is_e2m1();
    for (int entry = first_; entry < layout_.scales_at / 4; entry += step_) {
      const int thread = entry / 4 % kTileThreads;
      const int word = entry / 4 / kTileThreads * 4 + entry % 4;
      std::uint32_t bits = 0;
      if (traits(layout_.format).code_bits == 8) {
        for (int i = 0; i < 2; ++i) {
          const std::uint32_t codes = pair_of(thread, word / 2, word % 2 * 2 + i);
          bits |= ((codes | codes >> 8) & 0xFFFF) << 16 * i;
        }
      } else {
        for (int pair = 0; pair < 4; ++pair) {
          const std::uint32_t codes = pair_of(thread, word, pair);
          for (int bit = 0; bit < 4; ++bit)
            bits |= (codes >> bit & 0x10001) << place_of_code_bit(is_e2m1, pair, bit);
        }
      }
      put(out_, entry, 4, bits);
    }
  }

  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t extra_of(std::int64_t row, std::int64_t group) const {
    if (layout_.extra == WeightExtra::offsets) return element(problem_.extras, row / problem_.rows_per_scale, group);
    const std::uint32_t point = code(problem_.extras, row, group) + (problem_.zero_points_less_one ? 1 : 0);
    return point & ((1U << traits(layout_.format).code_bits) - 1);
  }

  REPRO_HOST_DEVICE void pack_scales() const {
    for (int entry = first_; entry < kTileRows * (kTileDepth >> layout_.group_shift); entry += step_) {
      const std::int64_t row = strip_ * kTileRows + entry % kTileRows;
      const std::int64_t k = tile_ * kTileDepth + (entry / kTileRows << layout_.group_shift);
      const std::int64_t group = layout_.group == 0 ? 0 : k / layout_.group;
      const bool exists = row < layout_.rows && k < layout_.cols;
      put(out_ + layout_.scales_at, entry, size_of(layout_.scale_type),
          exists ? element(problem_.scales, row / problem_.rows_per_scale, group) : 0);
      if (layout_.extra_bytes() > 0)
        put(out_ + layout_.extras_at, entry, layout_.extra_bytes(), exists ? extra_of(row, group) : 0);
      if (layout_.has_row_scales() && k == 0) {
        put(problem_.out + layout_.row_scales_at(matrix_) + 4 * strip_ * kTileRows, entry, 4,
            exists ? element(problem_.extras, row, 0) : 0);
      }
    }
  }

  const PackProblem& problem_;
  const Layout& layout_;
  std::int64_t matrix_;
  std::int64_t strip_;
  std::int64_t tile_;
  int first_;
  int step_;
  std::byte* out_;
};

}  // namespace repro::weights
