// Widening to f32, and rounding from it. Host code works on integers; the GPU's instructions do the same.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/arith/host_device.hpp"
#include "repro/dtype.hpp"

#ifdef __CUDACC__
#include "kernels/cuda/ptx/float.cuh"
#endif

namespace repro::arith {

inline constexpr std::uint32_t kF32Sign = 0x80000000;
inline constexpr std::uint32_t kF32Infinity = 0x7F800000;
inline constexpr std::uint32_t kF32Nan = 0x7FFFFFFF;
inline constexpr std::uint16_t kNan16 = 0x7FFF;
inline constexpr int kF32FractionBits = 23;
inline constexpr int kF32Bias = 127;
inline constexpr int kF32MinExponent = -126;

constexpr int fraction_bits(DType dtype) {
  return dtype == DType::f16 ? 10 : dtype == DType::bf16 ? 7 : kF32FractionBits;
}

// The exponent of the least normal number.
constexpr int min_exponent(DType dtype) { return dtype == DType::f16 ? -14 : kF32MinExponent; }

REPRO_HOST_DEVICE float widen(std::uint16_t bits, DType dtype) {
#ifdef __CUDA_ARCH__
  return dtype == DType::bf16 ? __uint_as_float(std::uint32_t{bits} << 16) : ptx::f16_to_f32(bits);
#else
  if (dtype == DType::bf16) return std::bit_cast<float>(std::uint32_t{bits} << 16);
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t magnitude = bits & 0x7FFFU;
  if (magnitude < 0x400) {
    return std::bit_cast<float>(sign |
                                std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }
  const std::uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : kF32Bias - 15;
  return std::bit_cast<float>(sign | ((magnitude << 13) + (rebias << kF32FractionBits)));
#endif
}

// Rounds to nearest even into f16 or bf16.
REPRO_HOST_DEVICE std::uint16_t narrow(float value, DType dtype) {
#ifdef __CUDA_ARCH__
  return static_cast<std::uint16_t>(dtype == DType::bf16 ? ptx::pack_bf16(value, 0)
                                                         : ptx::pack_f16(value, 0));
#else
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & ~kF32Sign;
  if (magnitude > kF32Infinity) return kNan16;
  const int field = static_cast<int>(magnitude >> kF32FractionBits);
  const int exponent = std::max(field, 1) - kF32Bias;
  const std::uint32_t significand = (magnitude & 0x7FFFFF) | (field > 0 ? 0x800000 : 0);

  const int binades = exponent - min_exponent(dtype);
  const int dropped = std::min(kF32FractionBits - fraction_bits(dtype) + std::max(-binades, 0), 25);
  const std::uint32_t odd = (significand >> dropped) & 1;
  const std::uint32_t kept = (significand + (1U << (dropped - 1)) - 1 + odd) >> dropped;
  // The leading one, and any carry out of the rounding, add to the exponent field.
  const std::uint32_t rounded =
      (static_cast<std::uint32_t>(std::max(binades, 0)) << fraction_bits(dtype)) + kept;
  const std::uint32_t infinity = 0x7FFFU >> fraction_bits(dtype) << fraction_bits(dtype);
  return static_cast<std::uint16_t>((bits & kF32Sign) >> 16 | std::min(rounded, infinity));
#endif
}

REPRO_HOST_DEVICE float load_element(const void* data, DType dtype, std::int64_t index) {
  if (dtype == DType::f32) return static_cast<const float*>(data)[index];
  return widen(static_cast<const std::uint16_t*>(data)[index], dtype);
}

// `value` comes from an arithmetic operation, so on the GPU a NaN already has the contract's bits.
REPRO_HOST_DEVICE void store_element(void* data, DType dtype, std::int64_t index, float value) {
  if (dtype != DType::f32) {
    static_cast<std::uint16_t*>(data)[index] = narrow(value, dtype);
    return;
  }
#ifndef __CUDA_ARCH__
  if (value != value) value = std::bit_cast<float>(kF32Nan);
#endif
  static_cast<float*>(data)[index] = value;
}

}  // namespace repro::arith
