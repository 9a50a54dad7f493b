// Copies from global to shared memory that a thread starts and later awaits, for sm_80 and later.
#pragma once

#include "kernels/cuda/ptx/grid.cuh"

namespace repro::ptx {

// kBytes is 4, 8 or 16.
template <int kBytes>
__device__ __forceinline__ void copy_async(SharedAddress target, const void* source) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(source));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(target), "l"(source), "n"(kBytes));
  }
}

// Writes the first `bytes` from the source, and then zeros. That takes a dozen more instructions.
template <int kBytes>
__device__ __forceinline__ void copy_async_filled(SharedAddress target, const void* source, int bytes) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(target), "l"(source), "n"(kBytes),
                 "r"(bytes)
                 : "memory");
  }
}

__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace repro::ptx
