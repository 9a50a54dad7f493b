// The special-function unit, where its results can be made exact.
#pragma once

#include <cstdint>

namespace repro::ptx {

// Within 2 ulps, and 0 below 2^-126. On multiples of 2^-10, it rounds to f16 and bf16 as the true value does.
__device__ __forceinline__ float rough_exp2(float exponent) {
  float power = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

// Correctly rounded, if the value and its reciprocal are normal. It is rcp.rn without the call for the
// others.
__device__ __forceinline__ float reciprocal_of_normal(float value) {
  float rough = 0;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(value));
  return fmaf(rough, -fmaf(value, rough, -1.0F), rough);
}

// Correctly rounded, if both numbers are between 2^-30 and 2^30, or for a divisor of 1 and a finite dividend
// other than -0. It is div.rn without the call for the others.
__device__ __forceinline__ float quotient_of_moderate(float dividend, float divisor) {
  const float reciprocal = reciprocal_of_normal(divisor);
  const float rough = __fmul_rn(dividend, reciprocal);
  return fmaf(reciprocal, fmaf(-divisor, rough, dividend), rough);
}

// Exact. Before sm_89 there is no instruction, but in f16's fields an e4m3 is just 2^8 times smaller.
__device__ __forceinline__ std::uint32_t e4m3_pair_to_f16(std::uint16_t bytes) {
  std::uint32_t pair = 0;
#if __CUDA_ARCH__ >= 890
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(bytes));
#else
  const std::uint32_t spread = __byte_perm(bytes, 0, 0x1404);
  const std::uint32_t magnitudes = spread >> 1 & 0x3F803F80;
  const std::uint32_t is_nan = (magnitudes + 0x00800080) & 0x40004000;
  asm("mul.rn.f16x2 %0, %1, %2;"
      : "=r"(pair)
      : "r"((spread & 0x80008000) | magnitudes | is_nan), "r"(0x5C005C00));
#endif
  return pair;
}

// For each half: the greater of a magnitude and that of a 16-bit float, or NaN if either is.
template <bool kBrainFloats>
__device__ __forceinline__ std::uint32_t greater_magnitudes(std::uint32_t magnitudes, std::uint32_t pair) {
  if constexpr (kBrainFloats) {
    asm("{ .reg .b32 m; abs.bf16x2 m, %1; max.NaN.bf16x2 %0, %0, m; }" : "+r"(magnitudes) : "r"(pair));
  } else {
    asm("{ .reg .b32 m; abs.f16x2 m, %1; max.NaN.f16x2 %0, %0, m; }" : "+r"(magnitudes) : "r"(pair));
  }
  return magnitudes;
}

}  // namespace repro::ptx
