// Filling the tiles of layout.hpp from a checkpoint's tensors, on either device.
#pragma once

#include <cstring>

#include "kernels/weights/problem.hpp"

namespace repro::weights {

// One matrix of a checkpoint's codes. A code's place, in bits, is the sum of a term for its row and one for
// its column, whatever the order.
class StoredCodes {
 public:
  REPRO_HOST_DEVICE StoredCodes(const Stored& stored, std::int64_t matrix, int code_bits)
      : bytes_(static_cast<const std::uint8_t*>(stored.first.data) +
               matrix * stored.stride * size_of(stored.first.dtype)),
        row_bits_(8 * size_of(stored.first.dtype) * stored.first.row_stride),
        col_bits_(8 * size_of(stored.first.dtype) * stored.first.col_stride),
        code_bits_(code_bits),
        sign_(stored.is_signed ? 1U << (code_bits - 1) : 0),
        is_awq_(stored.order == CodeOrder::awq) {
    const int shift = (size_of(stored.first.dtype) == 4 ? 2 : 0) + (code_bits == 4 ? 1 : 0);
    if (stored.order == CodeOrder::along_rows) col_shift_ = shift;
    if (stored.order == CodeOrder::along_cols || is_awq_) row_shift_ = shift;
  }

  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t place(std::int64_t row, std::int64_t col) const {
    const std::int64_t in_element = is_awq_
                                        ? (row & 1) * 4 + (row & 7) / 2
                                        : (row & ((1 << row_shift_) - 1)) + (col & ((1 << col_shift_) - 1));
    return (row >> row_shift_) * row_bits_ + (col >> col_shift_) * col_bits_ + in_element * code_bits_;
  }

  // Counted from 0, even if it is stored signed.
  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t at(std::int64_t place) const {
    return (bytes_[place >> 3] >> (place & 7) & ((1U << code_bits_) - 1)) ^ sign_;
  }

 private:
  const std::uint8_t* bytes_;
  std::int64_t row_bits_;  // from one element to the next
  std::int64_t col_bits_;
  int code_bits_;
  std::uint32_t sign_;
  bool is_awq_;
  int row_shift_ = 0;  // an element holds 2 to this power of rows
  int col_shift_ = 0;
};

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
    if (traits(layout_.format).code_bits == 8) {
      pack_codes<8, false>();
    } else {
      layout_.is_e2m1() ? pack_codes<4, true>() : pack_codes<4, false>();
    }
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

  REPRO_HOST_DEVICE static void put_word(std::byte* tile, int entry, std::uint32_t bits) {
#ifdef __CUDA_ARCH__
    reinterpret_cast<std::uint32_t*>(tile)[entry] = bits;
#else
    memcpy(tile + 4 * entry, &bits, sizeof bits);
#endif
  }

  REPRO_HOST_DEVICE static std::uint32_t with_fifth_bits_by_byte(std::uint32_t by_value) {
    std::uint32_t by_byte = 0;
    for (int byte = 0; byte < 4; ++byte) {
      // Every fourth bit, drawn together.
      std::uint32_t bits = by_value >> byte & 0x11111111;
      bits = (bits | bits >> 3) & 0x03030303;
      bits = (bits | bits >> 6) & 0x000F000F;
      by_byte |= ((bits | bits >> 12) & 0xFF) << 8 * byte;
    }
    return by_byte;
  }

  // Here and below, the loops use copies of the members, which a store of bytes might otherwise change.
  REPRO_HOST_DEVICE void pack_blocks() const {
    const FormatTraits format = traits(layout_.format);
    const Stored& codes = problem_.codes;
    const auto* const blocks = static_cast<const std::uint8_t*>(codes.first.data) + matrix_ * codes.stride +
                               codes.first.index(strip_ * kTileRows, tile_ * format.block_bytes);
    const std::int64_t row_stride = codes.first.row_stride;
    const std::int64_t rows = layout_.rows - strip_ * kTileRows;
    const unsigned reordered = layout_.format == WeightFormat::q5_0 ? kTileRows : 0;
    const unsigned entries = format.words() * kTileRows;
    std::byte* const out = out_;
    const int step = step_;
    for (unsigned entry = first_; entry < entries; entry += step) {
      const unsigned row = entry % kTileRows;
      std::uint32_t bits = 0;
      if (row < rows)
        memcpy(&bits, blocks + row * row_stride + format.words_at + entry / kTileRows * 4, sizeof bits);
      put_word(out, static_cast<int>(entry), entry < reordered ? with_fifth_bits_by_byte(bits) : bits);
    }
    const int bytes = format.scale_bytes();
    for (int row = first_; row < kTileRows && bytes > 0; row += step) {
      const auto byte = [&](int i) {
        return row < rows ? blocks[row * row_stride + format.scale_at + i] : 0;
      };
      put(out + 4 * entries, row, bytes, byte(0) | byte(bytes - 1) << 8);
    }
  }

  // A thread's four pairs of one step fill a word, or two.
  template <int kCodeBits, bool kIsE2m1>
  REPRO_HOST_DEVICE void pack_codes() const {
    constexpr int kWords = kCodeBits / 4;
    const StoredCodes codes(problem_.codes, matrix_, kCodeBits);
    const std::int64_t next_row = codes.place(1, 0);
    const std::int64_t next_k = codes.place(0, 1);
    const std::int64_t next_half = codes.place(0, kStepDepth / 2);
    const std::int64_t origin = codes.place(strip_ * kTileRows, tile_ * kTileDepth);
    const std::int64_t rows = layout_.rows - strip_ * kTileRows;
    const std::int64_t cols = layout_.cols - tile_ * kTileDepth;
    std::byte* const out = out_;
    const int step = step_;
    for (int entry = first_ * kWords; entry < kTileRows * kTileDepth * kCodeBits / 32;
         entry += step * kWords) {
      const int thread = entry / 4 % kTileThreads;
      const int row = thread / 4 * 2;
      const int k = (entry / 4 / kTileThreads * 4 + entry % 4) / kWords * kStepDepth + thread % 4 * 2;
      const std::int64_t first = origin + codes.place(row, k);
      std::uint32_t words[kWords] = {};
      for (int pair = 0; pair < 4; ++pair) {
        if (row + pair % 2 >= rows || k >= cols) continue;
        const std::int64_t place = first + pair % 2 * next_row + pair / 2 * next_half;
        const std::uint32_t both = codes.at(place) | codes.at(place + next_k) << (kCodeBits == 8 ? 8 : 16);
        if constexpr (kIsE2m1) {
          for (int bit = 0; bit < 4; ++bit)
            words[0] |= (both >> bit & 0x10001) << place_of_code_bit(true, pair, bit);
        } else if constexpr (kCodeBits == 4) {
          words[0] |= both << place_of_code_bit(false, pair, 0);
        } else {
          words[pair / 2] |= both << pair % 2 * 16;
        }
      }
      for (int word = 0; word < kWords; ++word) put_word(out, entry + word, words[word]);
    }
  }

  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t extra_of(std::int64_t row, std::int64_t group) const {
    if (layout_.extra == WeightExtra::offsets)
      return element(problem_.extras, row / problem_.rows_per_scale, group);
    const int bits = traits(layout_.format).code_bits;
    const StoredCodes points(problem_.extras, matrix_, bits);
    return (points.at(points.place(row, group)) + (problem_.zero_points_less_one ? 1 : 0)) &
           ((1U << bits) - 1);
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
