#pragma once

namespace repro::ptx {

__device__ __forceinline__ float greater_or_nan(float left, float right) {
  float greater = 0;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(greater) : "f"(left), "f"(right));
  return greater;
}

}  // namespace repro::ptx
