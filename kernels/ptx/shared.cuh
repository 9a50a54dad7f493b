// Pieces of 16 bytes in shared memory, and barriers for a part of a block.
#pragma once

#include "kernels/ptx/barrier.cuh"

namespace repro::ptx {

// The source is not read unless it is wanted.
__device__ __forceinline__ void copy_async_or_zeros(bool wanted, SharedAddress target, const void* source) {
#if __CUDA_ARCH__ < 800
  shared_at<uint4>(target) = wanted ? __ldcg(static_cast<const uint4*>(source)) : uint4{};
#else
  asm volatile(
      "{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }" ::"r"(target),
      "l"(source), "r"(static_cast<int>(wanted))
      : "memory");
#endif
}

// For sm_90 and later.
__device__ __forceinline__ void arrive_for(SharedAddress barrier, int arrivals) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Before sm_90 a thread cannot sleep at a barrier.
__device__ __forceinline__ void wait_on_any_gpu(SharedAddress barrier, std::uint32_t parity) {
#if __CUDA_ARCH__ >= 900
  wait_barrier(barrier, parity);
#else
  while (!test_barrier(barrier, parity)) __nanosleep(32);
#endif
}

// For long waits, where polling would take energy and other warps' turns.
__device__ __forceinline__ void sleep_at_barrier(SharedAddress barrier, std::uint32_t parity) {
  asm volatile(
      "{ .reg .pred done;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1, 1000000;\n"
      "@!done bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

__device__ __forceinline__ void meet_at(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// Counts toward a meeting, without waiting for it.
__device__ __forceinline__ void pass_by(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

}  // namespace repro::ptx
