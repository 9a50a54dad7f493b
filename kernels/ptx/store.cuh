// Predicated global stores. The compiler would branch around each one, which takes longer than the store.
#pragma once

#include <cstdint>

namespace repro::ptx {

__device__ __forceinline__ void store_if(bool wanted, float* target, float value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.f32 [%1], %2; }" ::"r"(static_cast<int>(wanted)),
      "l"(target), "f"(value)
      : "memory");
}

__device__ __forceinline__ void store_if(bool wanted, double* target, double value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.f64 [%1], %2; }" ::"r"(static_cast<int>(wanted)),
      "l"(target), "d"(value)
      : "memory");
}

__device__ __forceinline__ void store_if(bool wanted, std::uint16_t* target, std::uint16_t value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b16 [%1], %2; }" ::"r"(static_cast<int>(wanted)),
      "l"(target), "h"(value)
      : "memory");
}

__device__ __forceinline__ void store_if(bool wanted, std::uint8_t* target, std::uint32_t low_byte) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.u8 [%1], %2; }" ::"r"(static_cast<int>(wanted)),
      "l"(target), "r"(low_byte)
      : "memory");
}

}  // namespace repro::ptx
