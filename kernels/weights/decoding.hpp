// The value of one packed weight, on either device (docs/arithmetic.md).
#pragma once

#include "kernels/weights/blocks.hpp"

namespace repro::weights {

// A group's scale in f32. `bits` are as stored, and `of_row` counts only if the layout has row scales.
REPRO_HOST_DEVICE float group_scale(const Layout& layout, std::uint32_t bits, float of_row) {
  if (layout.format == WeightFormat::nvfp4) {
    const float scale = arith::widen_byte(static_cast<std::uint8_t>(bits), DType::e4m3);
    return layout.extra == WeightExtra::row_divisors ? scale / of_row : scale * of_row;
  }
  if (layout.format == WeightFormat::mxfp4) {
    bits = bits == 255 ? arith::kF32Nan : bits == 0 ? 0x400000 : bits << 23;
  } else if (layout.scale_type != DType::f32) {
    return arith::widen(static_cast<std::uint16_t>(bits), layout.scale_type);
  }
  float scale = 0;
  memcpy(&scale, &bits, sizeof scale);
  return scale;
}

// From a tile's scales or offsets.
REPRO_HOST_DEVICE float scale_in_line(const Layout& layout, const std::byte* lines, int entry, float of_row) {
  const int bytes = size_of(layout.scale_type);
  const std::uint32_t bits = bytes == 4   ? entry_at<std::uint32_t>(lines, entry)
                             : bytes == 2 ? entry_at<std::uint16_t>(lines, entry)
                                          : entry_at<std::uint8_t>(lines, entry);
  return group_scale(layout, bits, of_row);
}

REPRO_HOST_DEVICE int zero_point(const Layout& layout, const std::byte* tile, int entry) {
  if (layout.extra == WeightExtra::zero_points) return entry_at<std::uint8_t>(tile + layout.extras_at, entry);
  return layout.format == WeightFormat::int8 ? 128 : 8;
}

REPRO_HOST_DEVICE float row_scale(const Packed& weights, std::int64_t matrix, std::int64_t row) {
  const Layout& layout = weights.layout;
  return layout.has_row_scales() ? entry_at<float>(weights.data + layout.row_scales_at(matrix), row) : 1;
}

// With its last bit set if anything was dropped, so that it rounds into a narrower type as the true sum does.
REPRO_HOST_DEVICE double sum_rounded_to_odd(double x, double y) {
  const double sum = x + y;
  const double y_taken = sum - x;
  const double error = (x - (sum - y_taken)) + (y - y_taken);
  if (error == 0 || error != error) return sum;
  std::uint64_t bits = 0;
  memcpy(&bits, &sum, sizeof bits);
  bits = (bits - ((error < 0) != (sum < 0) ? 1 : 0)) | 1;
  double odd = 0;
  memcpy(&odd, &bits, sizeof odd);
  return odd;
}

REPRO_HOST_DEVICE std::uint32_t code_in_tile(const Layout& layout, const std::byte* tile, int row, int k) {
  const int thread = row / 2 * 4 + k % 8 / 2;
  const int pair = row % 2 + k % kStepDepth / 8 * 2;
  const bool is_byte = traits(layout.format).code_bits == 8;
  const int word = is_byte ? k / kStepDepth * 2 + pair / 2 : k / kStepDepth;
  const auto bits = entry_at<std::uint32_t>(tile, (word / 4 * kTileThreads + thread) * 4 + word % 4);
  if (is_byte) return bits >> (pair % 2 * 16 + k % 2 * 8) & 255;
  std::uint32_t code = 0;
  for (int bit = 0; bit < 4; ++bit)
    code |= (bits >> (k % 2 * 16 + place_of_code_bit(layout.is_e2m1(), pair, bit)) & 1) << bit;
  return code;
}

// Ready for its one rounding into f32 or a 16-bit type.
REPRO_HOST_DEVICE double decoded(const Packed& weights, std::int64_t matrix, std::int64_t row,
                                 std::int64_t k) {
  const Layout& layout = weights.layout;
  const std::byte* const tile = weights.tile(matrix, row / kTileRows, k / layout.tile_depth);
  const auto row_in_tile = static_cast<int>(row % kTileRows);
  const auto k_in_tile = static_cast<int>(k % layout.tile_depth);
  if (traits(layout.format).is_gguf()) return Block(layout.format, tile, row_in_tile).value(k_in_tile);

  const int entry = (k_in_tile >> layout.group_shift) * kTileRows + row_in_tile;
  const float of_row = row_scale(weights, matrix, row);
  const float scale = scale_in_line(layout, tile + layout.scales_at, entry, of_row);
  const std::uint32_t code = code_in_tile(layout, tile, row_in_tile, k_in_tile);
  if (layout.format == WeightFormat::fp8)
    return arith::widen_byte(static_cast<std::uint8_t>(code), DType::e4m3) * scale;
  if (layout.is_e2m1()) return static_cast<float>(doubled_e2m1(code & 7)) * (code < 8 ? 0.5F : -0.5F) * scale;

  const auto difference = static_cast<float>(static_cast<int>(code) - zero_point(layout, tile, entry));
  if (layout.extra != WeightExtra::offsets) return difference * scale;
  return sum_rounded_to_odd(static_cast<double>(difference) * scale,
                            scale_in_line(layout, tile + layout.extras_at, entry, of_row));
}

}  // namespace repro::weights
