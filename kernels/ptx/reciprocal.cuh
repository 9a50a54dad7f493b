#pragma once

namespace repro::ptx {

// These two are right to about 20 bits, and take a subnormal number for zero.
__device__ __forceinline__ double rough_reciprocal(double value) {
  double result = 0;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(result) : "d"(value));
  return result;
}

__device__ __forceinline__ double rough_rsqrt(double value) {
  double result = 0;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(result) : "d"(value));
  return result;
}

// Within one unit in the last place, for a normal number whose reciprocal is normal.
__device__ __forceinline__ float rough_reciprocal(float value) {
  float result = 0;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

// Within two units in the last place, for any number.
__device__ __forceinline__ float rough_rsqrt(float value) {
  float result = 0;
  asm("rsqrt.approx.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

}  // namespace repro::ptx
