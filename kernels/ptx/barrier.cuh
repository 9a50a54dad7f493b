// Shared-memory barriers that count arrivals and bytes.
//
// Before sm_80 they are two words. The first has the phase in its top bit, and below that the arrivals that
// are still to come. The second has their number for each phase.
#pragma once

#include "kernels/ptx/grid.cuh"

namespace repro::ptx {

__device__ __forceinline__ void init_barrier(SharedAddress barrier, int arrivals) {
#if __CUDA_ARCH__ < 800
  shared_at<int2>(barrier) = {arrivals, arrivals};
#else
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
#endif
}

__device__ __forceinline__ void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

__device__ __forceinline__ void wait_barrier(SharedAddress barrier, std::uint32_t parity) {
  asm volatile(
      "{ .reg .pred done;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// Does not wait.
__device__ __forceinline__ bool test_barrier(SharedAddress barrier, std::uint32_t parity) {
#if __CUDA_ARCH__ < 800
  const bool done = shared_at<volatile std::uint32_t>(barrier) >> 31 != parity;
  __threadfence_block();
  return done;
#else
  std::uint32_t done = 0;
  asm volatile(
      "{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
      : "=r"(done)
      : "r"(barrier), "r"(parity)
      : "memory");
  return done != 0;
#endif
}

__device__ __forceinline__ void arrive(SharedAddress barrier) {
#if __CUDA_ARCH__ < 800
  constexpr std::uint32_t kPhase = 1U << 31;
  std::uint32_t* const words = &shared_at<std::uint32_t>(barrier);
  __threadfence_block();
  if (atomicSub(words, 1) % kPhase != 1) return;
  __threadfence_block();
  atomicAdd(words, kPhase + words[1]);
#else
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
#endif
}

__device__ __forceinline__ void arrive_expecting(SharedAddress barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Arrives once this thread's earlier `copy_async`s have landed.
__device__ __forceinline__ void arrive_after_copies(SharedAddress barrier) {
#if __CUDA_ARCH__ < 800
  arrive(barrier);
#else
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
#endif
}

// The same place in another block of the cluster.
__device__ __forceinline__ SharedAddress address_in_block(SharedAddress address, int rank) {
  SharedAddress mapped = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

__device__ __forceinline__ void arrive_in_cluster(SharedAddress barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

}  // namespace repro::ptx
