// Copies from global to shared memory that a thread starts and later awaits, for sm_80 and later.
#pragma once

#include "kernels/ptx/grid.cuh"

namespace repro::ptx {

// kBytes is 4, 8 or 16. A branch would keep the compiler from mixing copies with other work.
template <int kBytes>
__device__ __forceinline__ void copy_async_if(bool wanted, SharedAddress target, const void* source) {
  if constexpr (kBytes == 16) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(target),
        "l"(source), "r"(static_cast<int>(wanted)));
  } else {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.ca.shared.global [%0], [%1], %3; }" ::"r"(target),
        "l"(source), "r"(static_cast<int>(wanted)), "n"(kBytes));
  }
}

// Copies `bytes` (0 to 16), and fills the rest of the 16 with zeros. That takes a dozen more instructions.
__device__ __forceinline__ void copy_async_filled(SharedAddress target, const void* source, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes)
               : "memory");
}

__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace repro::ptx
