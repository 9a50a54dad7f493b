// Widening to f32, and rounding from it. Host code does the 16-bit types on integers; the GPU's instructions
// agree.
#pragma once

#include <bit>
#include <cstdint>

#include "kernels/arith/host_device.hpp"
#include "repro/detail/term.hpp"

#ifdef __CUDACC__
#include "kernels/ptx/float.cuh"
#endif

namespace repro::arith {

inline constexpr std::uint32_t kF32Sign = 0x80000000;
inline constexpr std::uint32_t kF32Infinity = 0x7F800000;
inline constexpr std::uint32_t kF32Nan = 0x7FFFFFFF;
inline constexpr int kF32FractionBits = 23;
inline constexpr int kF32Bias = 127;
inline constexpr int kF32MinExponent = -126;

using detail::fraction_bits;
using detail::is_fp8;
using detail::is_half;
using detail::is_half_or_f32;
using detail::is_half_to_f64;
using detail::is_integer;
using detail::min_exponent;

// Of any float, 8-bit ones too. It counts the leading bit.
constexpr int significand_bits(DType dtype) { return fraction_bits(dtype) + 1; }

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

// Of e4m3, e5m2 or i8.
REPRO_HOST_DEVICE float widen_byte(std::uint8_t bits, DType dtype) {
  if (dtype == DType::i8) return static_cast<std::int8_t>(bits);
  if (dtype == DType::e5m2) return widen(static_cast<std::uint16_t>(bits << 8), DType::f16);
  // In f16's fields, an e4m3 is 2^8 times smaller.
  const int magnitude = (bits & 0x7F) == 0x7F ? 0x7FFF : (bits & 0x7F) << 7;
  return 256 * widen(static_cast<std::uint16_t>((bits & 0x80) << 8 | magnitude), DType::f16);
}

// Rounds to nearest even into f16 or bf16.
REPRO_HOST_DEVICE std::uint16_t narrow(float value, DType dtype) {
#ifdef __CUDA_ARCH__
  return static_cast<std::uint16_t>(dtype == DType::bf16 ? ptx::pack_bf16(value, 0)
                                                         : ptx::pack_f16(value, 0));
#else
  return static_cast<std::uint16_t>(detail::encode(detail::term_of(value), dtype));
#endif
}

// Rounds to nearest even into any type.
REPRO_HOST_DEVICE std::uint64_t round_to_bits(double value, DType dtype) {
#ifdef __CUDA_ARCH__
  // All are computed, which takes less time than branching. With its last bit set if anything was dropped, an
  // f32 rounds as the f64 does.
  const float truncated = __double2float_rz(value);
  const float odd = __uint_as_float(__float_as_uint(truncated) | (truncated != value ? 1 : 0));
  const std::uint32_t f16 = narrow(odd, DType::f16);
  const std::uint32_t bf16 = narrow(odd, DType::bf16);
  const std::uint32_t f32 = value != value ? kF32Nan : __float_as_uint(__double2float_rn(value));
  const std::uint64_t f64 = value != value ? INT64_MAX : __double_as_longlong(value);
  return dtype == DType::f64 ? f64 : dtype == DType::f32 ? f32 : dtype == DType::f16 ? f16 : bf16;
#else
  // Kernels run in the default floating-point environment.
  if (dtype == DType::f64 && value == value) return std::bit_cast<std::uint64_t>(value);
  if (dtype == DType::f32 && value == value) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return detail::encode(detail::term_of(value), dtype);
#endif
}

// Of any type that f32 holds exactly.
REPRO_HOST_DEVICE float load_element(const void* data, DType dtype, std::int64_t index) {
  switch (dtype) {
    case DType::f16:
    case DType::bf16: return widen(static_cast<const std::uint16_t*>(data)[index], dtype);
    case DType::e4m3:
    case DType::e5m2:
    case DType::i8: return widen_byte(static_cast<const std::uint8_t*>(data)[index], dtype);
    case DType::f32:
    case DType::f64:  // Validation lets neither of these two through.
    case DType::i32: break;
  }
  return static_cast<const float*>(data)[index];
}

REPRO_HOST_DEVICE void store_bits(void* data, DType dtype, std::int64_t index, std::uint64_t bits) {
  const auto store = [&](auto narrowed) {
#ifdef __CUDA_ARCH__
    static_cast<decltype(narrowed)*>(data)[index] = narrowed;
#else
    memcpy(static_cast<decltype(narrowed)*>(data) + index, &narrowed, sizeof narrowed);  // It may be a float.
#endif
  };
  if (dtype == DType::f64) return store(bits);
  if (dtype == DType::f32) return store(static_cast<std::uint32_t>(bits));
  store(static_cast<std::uint16_t>(bits));
}

// f64 operations pass a NaN's bits on, on every device.
REPRO_HOST_DEVICE double with_plain_nan(double value) {
#ifdef __CUDA_ARCH__
  return value != value ? __longlong_as_double(INT64_MAX) : value;
#else
  return value != value ? std::bit_cast<double>(INT64_MAX) : value;
#endif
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
