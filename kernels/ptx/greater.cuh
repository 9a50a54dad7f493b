#pragma once

namespace repro::ptx {

__device__ __forceinline__ float greater_or_nan(float left, float right) {
#if __CUDA_ARCH__ < 800
  return left != left || right != right ? __int_as_float(0x7FFFFFFF) : fmaxf(left, right);
#else
  float greater = 0;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(greater) : "f"(left), "f"(right));
  return greater;
#endif
}

}  // namespace repro::ptx
