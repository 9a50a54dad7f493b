// Floating-point instructions. They round to nearest even, keep subnormals, and below f64 give NaN with
// every bit but the sign.
#pragma once

#include <cstdint>

namespace repro::ptx {

__device__ __forceinline__ float f16_to_f32(std::uint16_t bits) {
  float value = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ __forceinline__ std::uint32_t pack_f16(float low, float high) {
  std::uint32_t pair = 0;
#if __CUDA_ARCH__ < 800
  asm("{ .reg .b16 h, l; cvt.rn.f16.f32 h, %1; cvt.rn.f16.f32 l, %2; mov.b32 %0, {l, h}; }"
      : "=r"(pair)
      : "f"(high), "f"(low));
#else
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#endif
  return pair;
}

__device__ __forceinline__ std::uint32_t pack_bf16(float low, float high) {
#if __CUDA_ARCH__ < 800
  const auto rounded = [](float value) {
    const std::uint32_t bits = __float_as_uint(value);
    return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  };
  return rounded(low) | rounded(high) << 16;
#else
  std::uint32_t pair = 0;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#endif
}

// An addition that stays in its branch. Left free, the compiler runs every branch and selects among the
// results.
__device__ __forceinline__ float pinned_add(float left, float right) {
  float sum = 0;
  asm volatile("add.rn.f32 %0, %1, %2;" : "=f"(sum) : "f"(left), "f"(right));
  return sum;
}

__device__ __forceinline__ double pinned_add(double left, double right) {
  double sum = 0;
  asm volatile("add.rn.f64 %0, %1, %2;" : "=d"(sum) : "d"(left), "d"(right));
  return sum;
}

}  // namespace repro::ptx
