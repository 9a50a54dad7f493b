// The special-function unit, where its results can be made exact.
#pragma once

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

}  // namespace repro::ptx
