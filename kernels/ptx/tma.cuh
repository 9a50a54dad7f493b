// Bulk tensor copies. Our loads have four dimensions, and our stores three.
#pragma once

#include <cuda.h>

#include "kernels/ptx/grid.cuh"

namespace repro::ptx {

#if __CUDA_ARCH__ >= 900
inline constexpr bool kHasTma = true;
#else
inline constexpr bool kHasTma = false;
#endif

struct Coordinates {
  int x, y, z;
  int matrix = 0;
};

__device__ __forceinline__ void prefetch_tensor_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// evict_normal is not the default: it also demotes persisting lines, and such requests are never merged with
// other SMs' requests for the same line. That costs up to a third of a product's time.
__device__ __forceinline__ std::uint64_t l2_policy(bool evict_first) {
  std::uint64_t policy = 0;
  if (evict_first) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_unchanged.b64 %0;" : "=l"(policy));
  }
  return policy;
}

__device__ __forceinline__ void load_box(SharedAddress target, const CUtensorMap& map, Coordinates at,
                                         SharedAddress barrier, std::uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(target),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.matrix), "r"(barrier), "l"(policy)
      : "memory");
}

// Loads into every block of the cluster whose bit is set in `blocks`, and signals each one's barrier.
__device__ __forceinline__ void multicast_box(SharedAddress target, const CUtensorMap& map, Coordinates at,
                                              SharedAddress barrier, std::uint16_t blocks,
                                              std::uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      ".L2::cache_hint [%0], [%1, {%2, %3, %4, %5}], [%6], %7, %8;" ::"r"(target),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.matrix), "r"(barrier), "h"(blocks), "l"(policy)
      : "memory");
}

__device__ __forceinline__ void prefetch_line_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// These two take contiguous memory, whose address and size are multiples of 16.
__device__ __forceinline__ void load_bytes(SharedAddress target, const void* source, int bytes,
                                           SharedAddress barrier, std::uint64_t policy) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, "
      "[%3], %4;" ::"r"(target),
      "l"(source), "r"(bytes), "r"(barrier), "l"(policy)
      : "memory");
}

__device__ __forceinline__ void prefetch_bytes_to_l2(const void* source, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(source), "r"(bytes));
}

// Each thread that wrote a box calls this before one of them stores it.
__device__ __forceinline__ void publish_to_copy_engine() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void store_box(const CUtensorMap& map, Coordinates at, SharedAddress source) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
               "r"(at.x), "r"(at.y), "r"(at.z), "r"(source)
               : "memory");
}

__device__ __forceinline__ void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Returns once the stores that this thread has committed have read their source.
__device__ __forceinline__ void wait_for_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Writes four 8 x 8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix l / 8.
__device__ __forceinline__ void store_matrices(SharedAddress row, const std::uint32_t (&pairs)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(pairs[0]),
               "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
               : "memory");
}

// The same, with each matrix transposed.
__device__ __forceinline__ void store_matrices_turned(SharedAddress row, const std::uint32_t (&pairs)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
               : "memory");
}

__device__ __forceinline__ void store_pair(SharedAddress target, float first, float second) {
  asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(target), "f"(first), "f"(second) : "memory");
}

__device__ __forceinline__ void store_low_bytes(SharedAddress target, float first, float second) {
  asm volatile("st.shared.u16 [%0], %1;" ::"r"(target),
               "r"(__byte_perm(__float_as_uint(first), __float_as_uint(second), 0x40))
               : "memory");
}

}  // namespace repro::ptx
