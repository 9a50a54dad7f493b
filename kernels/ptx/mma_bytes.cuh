// mma.sync on the bytes of wider integers, of which only the highest is signed.
#pragma once

#include <cstdint>

namespace repro::ptx {

#if __CUDA_ARCH__ < 800
// Turing takes 8 x 8 sums through 16 k.
#define REPRO_MMA_EIGHT_ROWS(TYPES, SUMS, A, B)                                            \
  asm("mma.sync.aligned.m8n8k16.row.col.s32." TYPES ".s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"((SUMS)[0]), "+r"((SUMS)[1])                                                   \
      : "r"(A), "r"(B))
#define REPRO_MMA_BYTES(TYPES) \
  for (int i = 0; i < 4; ++i) REPRO_MMA_EIGHT_ROWS(TYPES, sums + i % 2 * 2, a[i], i < 2 ? b_low_k : b_high_k)
#else
#define REPRO_MMA_BYTES(TYPES)                                               \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." TYPES                         \
      ".s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low_k), "r"(b_high_k))
#endif

// Takes 16 x 8 sums through 32 k.
template <bool kSignedA, bool kSignedB>
__device__ __forceinline__ void mma_bytes(int* sums, const std::uint32_t (&a)[4], std::uint32_t b_low_k,
                                          std::uint32_t b_high_k) {
  if constexpr (kSignedA && kSignedB) {
    REPRO_MMA_BYTES("s8.s8");
  } else if constexpr (kSignedA) {
    REPRO_MMA_BYTES("s8.u8");
  } else if constexpr (kSignedB) {
    REPRO_MMA_BYTES("u8.s8");
  } else {
    REPRO_MMA_BYTES("u8.u8");
  }
}

#undef REPRO_MMA_BYTES

// The same through 16 k, with both signed.
__device__ __forceinline__ void mma_16_bytes(int* sums, std::uint32_t a_low_row, std::uint32_t a_high_row,
                                             std::uint32_t b) {
#if __CUDA_ARCH__ < 800
  REPRO_MMA_EIGHT_ROWS("s8.s8", sums, a_low_row, b);
  REPRO_MMA_EIGHT_ROWS("s8.s8", sums + 2, a_high_row, b);
#undef REPRO_MMA_EIGHT_ROWS
#else
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a_low_row), "r"(a_high_row), "r"(b));
#endif
}

}  // namespace repro::ptx
