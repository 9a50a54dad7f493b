// Reading the shared memory of a cluster's other blocks. Before sm_90, a cluster is one block.
#pragma once

namespace repro::ptx {

// Waits for all the cluster's threads, and shows what they have written.
__device__ __forceinline__ void synchronize_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
#else
  __syncthreads();
#endif
}

// That block's copy of a shared variable.
template <class Value>
__device__ __forceinline__ const Value& in_block(const Value& shared, [[maybe_unused]] int block) {
  const Value* address = &shared;
#if __CUDA_ARCH__ >= 900
  asm("mapa.u64 %0, %1, %2;" : "=l"(address) : "l"(&shared), "r"(block));
#endif
  return *address;
}

}  // namespace repro::ptx
