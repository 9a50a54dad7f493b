// Validated calls of `quantise_q8_0` and `dequantise_q8_0`, and their steps on either device.
#pragma once

#include "kernels/indices.hpp"
#include "kernels/strided_matrix.hpp"
#include "kernels/weights/blocks.hpp"

namespace repro {

inline constexpr int kQ8Values = 32;
inline constexpr int kQ8ScaleBytes = 2;
inline constexpr int kQ8Bytes = kQ8ScaleBytes + kQ8Values;

struct QuantiseProblem {
  // Null if the row is skipped.
  [[nodiscard]] REPRO_HOST_DEVICE std::uint8_t* blocks_for(std::int64_t row) const {
    const std::int64_t target = targets.data != nullptr ? load_index(targets, row) : row;
    if (target < 0 || target >= target_rows) return nullptr;
    return static_cast<std::uint8_t*>(blocks.data) + target * blocks.row_stride;
  }

  std::int64_t rows = 0;
  std::int64_t width = 0;
  std::int64_t target_rows = 0;
  StridedMatrix<const void> x;
  StridedMatrix<void> blocks;
  ConstIndexView targets;
};

struct DequantiseProblem {
  [[nodiscard]] REPRO_HOST_DEVICE const std::uint8_t* block_at(std::int64_t row, std::int64_t col) const {
    return static_cast<const std::uint8_t*>(blocks.data) + row * blocks.row_stride +
           col / kQ8Values * kQ8Bytes;
  }

  std::int64_t rows = 0;
  std::int64_t width = 0;
  StridedMatrix<const void> blocks;
  StridedMatrix<void> out;
};

// To the nearest integer, with ties away from zero. Doubling is exact.
REPRO_HOST_DEVICE int rounded_away(float value) {
  return static_cast<int>(2 * value) - static_cast<int>(value);
}

// Blocks need no alignment, so they are read and written by the byte.
REPRO_HOST_DEVICE void quantise_q8_block(const float* values, std::uint8_t* block) {
  std::uint32_t greatest = 0;
  for (int i = 0; i < kQ8Values; ++i) {
    std::uint32_t bits = 0;
    memcpy(&bits, values + i, sizeof bits);
    bits &= ~arith::kF32Sign;
    greatest = bits > greatest ? bits : greatest;
  }
  const float unit = weights::activation_unit(greatest);
  const std::uint16_t scale = arith::narrow(unit, DType::f16);
  block[0] = static_cast<std::uint8_t>(scale);
  block[1] = static_cast<std::uint8_t>(scale >> 8);
  const bool has_codes = unit >= 0x1p-126F;
  const float inverse = 1 / unit;
  for (int i = 0; i < kQ8Values; ++i)
    block[kQ8ScaleBytes + i] = static_cast<std::uint8_t>(has_codes ? rounded_away(values[i] * inverse) : 0);
}

REPRO_HOST_DEVICE float q8_scale(const std::uint8_t* block) {
  return arith::widen(static_cast<std::uint16_t>(block[0] | block[1] << 8), DType::f16);
}

REPRO_HOST_DEVICE float q8_code(const std::uint8_t* block, std::int64_t place) {
  return static_cast<std::int8_t>(block[kQ8ScaleBytes + place]);
}

}  // namespace repro
