// Copies from global to shared memory that a thread starts and later awaits. Before sm_80 they end at once.
#pragma once

#include <type_traits>

#include "kernels/ptx/grid.cuh"

namespace repro::ptx {

// kBytes is 4, 8 or 16. A branch would keep the compiler from mixing copies with other work.
template <int kBytes>
__device__ __forceinline__ void copy_async_if(bool wanted, SharedAddress target, const void* source) {
#if __CUDA_ARCH__ < 800
  using Piece =
      std::conditional_t<kBytes == 16, uint4, std::conditional_t<kBytes == 8, uint2, std::uint32_t>>;
  if (wanted) shared_at<Piece>(target) = __ldcg(static_cast<const Piece*>(source));
#else
  if constexpr (kBytes == 16) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(target),
        "l"(source), "r"(static_cast<int>(wanted)));
  } else {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.ca.shared.global [%0], [%1], %3; }" ::"r"(target),
        "l"(source), "r"(static_cast<int>(wanted)), "n"(kBytes));
  }
#endif
}

// Copies `bytes` (0 to 16), and fills the rest of the 16 with zeros. That takes a dozen more instructions.
__device__ __forceinline__ void copy_async_filled(SharedAddress target, const void* source, int bytes) {
#if __CUDA_ARCH__ < 800
#pragma unroll 1
  for (int i = 0; i < 16; ++i)
    shared_at<std::uint8_t>(target + i) = i < bytes ? static_cast<const std::uint8_t*>(source)[i] : 0;
#else
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes)
               : "memory");
#endif
}

__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

}  // namespace repro::ptx
