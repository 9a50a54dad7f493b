// mma.sync and the copies that feed it, for sm_80 and later.
#pragma once

#include "kernels/cuda/ptx/grid.cuh"
#include "repro/dtype.hpp"

namespace repro::ptx {

// Copies `bytes` (0 to 16) and fills the rest of the 16 with zeros.
__device__ __forceinline__ void copy_async_16(SharedAddress target, const void* source, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes)
               : "memory");
}

__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Reads four 8 x 8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix l / 8.
__device__ __forceinline__ void load_matrices(std::uint32_t (&pairs)[4], SharedAddress row, bool transpose) {
  asm volatile(
      "{ .reg .pred t; setp.ne.b32 t, %5, 0;\n"
      "@t ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];\n"
      "@!t ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4]; }"
      : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
      : "r"(row), "r"(static_cast<int>(transpose))
      : "memory");
}

#define REPRO_MMA(TYPE)                                                               \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low_k), "r"(b_high_k))

// Takes 16 x 8 sums through 16 k.
template <DType kInput>
__device__ __forceinline__ void mma(float* sums, const std::uint32_t (&a)[4], std::uint32_t b_low_k,
                                    std::uint32_t b_high_k) {
  if constexpr (kInput == DType::bf16) {
    REPRO_MMA("bf16");
  } else {
    REPRO_MMA("f16");
  }
}

#undef REPRO_MMA

}  // namespace repro::ptx
