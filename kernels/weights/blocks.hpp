// GGUF's blocks in their tiles, and the rules of their products (docs/arithmetic.md).
#pragma once

#include <array>
#include <cmath>
#include <cstring>

#include "kernels/arith/formats.hpp"
#include "kernels/weights/layout.hpp"

namespace repro::weights {

inline constexpr std::array kGgufFormats{WeightFormat::q8_0,      WeightFormat::q4_0, WeightFormat::q5_0,
                                         WeightFormat::q4_k,      WeightFormat::q5_k, WeightFormat::q6_k,
                                         WeightFormat::gguf_mxfp4};

// A run is summed in parts of this many k, and a leaf is a whole number of them.
inline constexpr int kPartDepth = 256;
// The codes that one integer dot product takes.
inline constexpr int kSubBlock = 32;

constexpr std::int64_t leaf_length(std::int64_t k, std::int64_t split_k) {
  return arith::round_up<std::int64_t>(arith::ceil_div(k, split_k), kPartDepth);
}

template <class Value>
REPRO_HOST_DEVICE Value entry_at(const std::byte* line, std::int64_t entry) {
#ifdef __CUDA_ARCH__
  return reinterpret_cast<const Value*>(line)[entry];
#else
  Value value;
  memcpy(&value, line + entry * sizeof value, sizeof value);
  return value;
#endif
}

// The unit of a block of activations. `greatest` is the bits of its greatest magnitude.
REPRO_HOST_DEVICE float activation_unit(std::uint32_t greatest) {
  if (greatest >= arith::kF32Infinity) greatest = arith::kF32Nan;
  float magnitude = 0;
  memcpy(&magnitude, &greatest, sizeof magnitude);
  return magnitude / 127;
}

// Each block of 32 joins its part.
REPRO_HOST_DEVICE float add_block(float part, float scale, float unit, float dot) {
  return std::fma(scale * unit, dot, part);
}

// A block of 256 is a whole part. Q6_K has no minimums.
REPRO_HOST_DEVICE float part_of_block(float scale, float dot, float unit) { return unit * (scale * dot); }
REPRO_HOST_DEVICE float part_of_block(float scale, float dot, float minimum_scale, float minimums,
                                      float unit) {
  return unit * std::fma(scale, dot, -(minimum_scale * minimums));
}

// 2^(exponent - 128), which multiplies an MXFP4 code's doubled value.
REPRO_HOST_DEVICE float halved_power(std::uint32_t exponent) {
  const std::uint32_t bits = exponent < 2 ? 0x200000U << exponent : (exponent - 1) << 23;
  float power = 0;
  memcpy(&power, &bits, sizeof power);
  return power;
}

REPRO_HOST_DEVICE int doubled_e2m1(std::uint32_t code) {
  const auto magnitude = static_cast<int>(0xC8643210U >> 4 * (code & 7) & 15);
  return (code & 8) != 0 ? -magnitude : magnitude;
}

// The 6-bit scales and minimums of Q4_K and Q5_K, a byte each, from words 1 to 3 of a block.
struct SixBitScales {
  REPRO_HOST_DEVICE SixBitScales(std::uint32_t first, std::uint32_t second, std::uint32_t third)
      : scales{first & 0x3F3F3F3F, (third & 0x0F0F0F0F) | (first >> 2 & 0x30303030)},
        minimums{second & 0x3F3F3F3F, (third >> 4 & 0x0F0F0F0F) | (second >> 2 & 0x30303030)} {}

  std::uint32_t scales[2];
  std::uint32_t minimums[2];
};

// One row of a tile. Value i is `scale() * factor(i) * code(i) - minimum_scale() * minimum(i)`.
class Block {
 public:
  REPRO_HOST_DEVICE Block(WeightFormat format, const std::byte* tile, int row)
      : format_(format), tile_(tile), row_(row) {}

  [[nodiscard]] REPRO_HOST_DEVICE bool has_minimums() const {
    return format_ == WeightFormat::q4_k || format_ == WeightFormat::q5_k;
  }

  [[nodiscard]] REPRO_HOST_DEVICE float scale() const {
    if (has_minimums()) return arith::widen(word(0) & 0xFFFF, DType::f16);
    const std::byte* const line = tile_ + traits(format_).words() * kBlockLineBytes;
    if (format_ == WeightFormat::gguf_mxfp4) return halved_power(entry_at<std::uint8_t>(line, row_));
    return arith::widen(entry_at<std::uint16_t>(line, row_), DType::f16);
  }
  [[nodiscard]] REPRO_HOST_DEVICE float minimum_scale() const {
    return arith::widen(word(0) >> 16, DType::f16);
  }

  [[nodiscard]] REPRO_HOST_DEVICE int factor(int i) const {
    if (format_ == WeightFormat::q6_k) return (byte(192 + i / 16) ^ 128) - 128;
    if (!has_minimums()) return 1;
    const SixBitScales six(word(1), word(2), word(3));
    return static_cast<int>((i < 128 ? six.scales[0] : six.scales[1]) >> i / 32 % 4 * 8 & 63);
  }
  [[nodiscard]] REPRO_HOST_DEVICE int minimum(int i) const {
    const SixBitScales six(word(1), word(2), word(3));
    return static_cast<int>((i < 128 ? six.minimums[0] : six.minimums[1]) >> i / 32 % 4 * 8 & 63);
  }

  [[nodiscard]] REPRO_HOST_DEVICE int code(int i) const {
    const int sub = i / kSubBlock;
    const int place = i % kSubBlock;
    if (format_ == WeightFormat::q8_0) return (byte(i) ^ 128) - 128;
    if (format_ == WeightFormat::q4_0) return nibble(i % 16, i / 16) - 8;
    if (format_ == WeightFormat::gguf_mxfp4) return doubled_e2m1(nibble(i % 16, i / 16));
    if (format_ == WeightFormat::q5_0)
      return nibble(4 + i % 16, i / 16) + (byte(i % 4) >> i / 4 & 1) * 16 - 16;
    if (format_ == WeightFormat::q4_k) return nibble(16 + sub / 2 * 32 + place, sub % 2);
    if (format_ == WeightFormat::q5_k)
      return nibble(48 + sub / 2 * 32 + place, sub % 2) + (byte(16 + place) >> sub & 1) * 16;
    const int high = byte(128 + sub / 4 * 32 + place) >> sub % 4 * 2 & 3;
    return nibble(sub / 4 * 64 + sub % 2 * 32 + place, sub % 4 / 2) + high * 16 - 32;
  }

  [[nodiscard]] REPRO_HOST_DEVICE float value(int i) const {
    const float product = scale() * static_cast<float>(factor(i)) * static_cast<float>(code(i));
    return has_minimums() ? product - minimum_scale() * static_cast<float>(minimum(i)) : product;
  }

 private:
  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t word(int index) const {
    return entry_at<std::uint32_t>(tile_ + index * kBlockLineBytes, row_);
  }
  // Counted through the block's words.
  [[nodiscard]] REPRO_HOST_DEVICE int byte(int index) const {
    return static_cast<int>(word(index / 4) >> index % 4 * 8 & 255);
  }
  [[nodiscard]] REPRO_HOST_DEVICE int nibble(int index, int half) const {
    return byte(index) >> 4 * half & 15;
  }

  WeightFormat format_;
  const std::byte* tile_;
  int row_;
};

}  // namespace repro::weights
