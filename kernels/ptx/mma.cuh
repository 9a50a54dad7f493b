// mma.sync and the loads that feed it.
#pragma once

#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/mma_bytes.cuh"
#include "repro/dtype.hpp"

namespace repro::ptx {

// We know no arithmetic of earlier tensor cores, and take only their products of bytes.
#if __CUDA_ARCH__ < 800 && defined(__CUDA_ARCH__)
inline constexpr bool kHasFloatMma = false;
#else
inline constexpr bool kHasFloatMma = true;
#endif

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

#define REPRO_MMA(KIND, SUM)                                                                               \
  asm volatile("mma.sync.aligned." KIND " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : SUM(sums[0]), SUM(sums[1]), SUM(sums[2]), SUM(sums[3])                                    \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low_k), "r"(b_high_k))

// Takes 16 x 8 sums through 32 bytes of k. f32 stands for tf32.
template <DType kInput, class Sum>
__device__ __forceinline__ void mma(Sum* sums, const std::uint32_t (&a)[4], std::uint32_t b_low_k,
                                    std::uint32_t b_high_k) {
  if constexpr (kInput == DType::i8 && !kHasFloatMma) {
    mma_bytes<true, true>(sums, a, b_low_k, b_high_k);
  } else if constexpr (kInput == DType::bf16) {
    REPRO_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (kInput == DType::f16) {
    REPRO_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (kInput == DType::f32) {
    REPRO_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  } else {
    REPRO_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  }
}

#undef REPRO_MMA

// Takes 16 x 8 sums through 8 k, on sm_90 or later.
__device__ __forceinline__ void mma_f64(double* sums, const double (&a)[4], const double (&b)[2]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, "
      "%1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
}

}  // namespace repro::ptx
