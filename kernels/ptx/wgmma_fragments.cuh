// The forms of wgmma that take a from registers, and one whose sums are to become such an a.
#pragma once

#include "kernels/ptx/wgmma.cuh"

namespace repro::ptx {

template <int kWidth>
struct ChainedWgmma;
template <int kWidth>
struct ByteWgmma;

template <int kCount>
__device__ __forceinline__ void pin_registers(std::uint32_t (&words)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(words[i])::"memory");
}

// clang-format off
#define REPRO_NEW_FLOATS(p, q, r, s) , "=f"(sums[p]), "=f"(sums[q]), "=f"(sums[r]), "=f"(sums[s])
#define REPRO_CHAINED_NAME(WIDTH, TYPES)                                                                      \
  "wgmma.mma_async.sync.aligned.m64n" #WIDTH "k16.f32." TYPES                                                 \
  " {%0, %1, %2, %3" REPRO_SUMS_##WIDTH(REPRO_SUM_NAMES) "}, "
#define REPRO_CHAINED_START(TYPES, WIDTH, A, B, C, D, E)                                                      \
  asm volatile(REPRO_CHAINED_NAME(WIDTH, TYPES) "%" #A ", %" #B ", 0, 1, 1, 0, 0;"                            \
               : "=f"(sums[0]), "=f"(sums[1]), "=f"(sums[2]), "=f"(sums[3]) REPRO_SUMS_##WIDTH(REPRO_NEW_FLOATS) \
               : "l"(a.bits()), "l"(b.bits()))
#define REPRO_CHAINED_ADD(TYPES, TURNED, WIDTH, A, B, C, D, E)                                                \
  asm volatile(REPRO_CHAINED_NAME(WIDTH, TYPES) "{%" #A ", %" #B ", %" #C ", %" #D "}, %" #E ", 1, 1, 1, " TURNED ";" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) REPRO_SUMS_##WIDTH(REPRO_FLOATS)  \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.bits()))

// `start` takes both operands along k, and starts the sums from +0. `add` takes a from registers.
// The arguments after WIDTH are the numbers of the five operands that follow the sums.
#define REPRO_CHAINED_WGMMA(WIDTH, ...)                                                                       \
  template <>                                                                                                 \
  struct ChainedWgmma<WIDTH> {                                                                                \
    template <DType kType>                                                                                    \
    static __device__ __forceinline__ void start(float* sums, MatrixDescriptor a, MatrixDescriptor b) {       \
      if constexpr (kType == DType::bf16) {                                                                   \
        REPRO_CHAINED_START("bf16.bf16", WIDTH, __VA_ARGS__);                                                 \
      } else {                                                                                                \
        REPRO_CHAINED_START("f16.f16", WIDTH, __VA_ARGS__);                                                   \
      }                                                                                                       \
    }                                                                                                         \
    template <DType kType, bool kAlongK = false>                                                              \
    static __device__ __forceinline__ void add(float* sums, const std::uint32_t* a, MatrixDescriptor b) {     \
      if constexpr (kType == DType::bf16 && kAlongK) {                                                        \
        REPRO_CHAINED_ADD("bf16.bf16", "0", WIDTH, __VA_ARGS__);                                              \
      } else if constexpr (kType == DType::bf16) {                                                            \
        REPRO_CHAINED_ADD("bf16.bf16", "1", WIDTH, __VA_ARGS__);                                              \
      } else if constexpr (kAlongK) {                                                                         \
        REPRO_CHAINED_ADD("f16.f16", "0", WIDTH, __VA_ARGS__);                                                \
      } else {                                                                                                \
        REPRO_CHAINED_ADD("f16.f16", "1", WIDTH, __VA_ARGS__);                                                \
      }                                                                                                       \
    }                                                                                                         \
  };

REPRO_CHAINED_WGMMA(8, 4, 5, 6, 7, 8)
REPRO_CHAINED_WGMMA(16, 8, 9, 10, 11, 12)
REPRO_CHAINED_WGMMA(32, 16, 17, 18, 19, 20)
REPRO_CHAINED_WGMMA(64, 32, 33, 34, 35, 36)
REPRO_CHAINED_WGMMA(96, 48, 49, 50, 51, 52)
REPRO_CHAINED_WGMMA(128, 64, 65, 66, 67, 68)
REPRO_CHAINED_WGMMA(192, 96, 97, 98, 99, 100)
REPRO_CHAINED_WGMMA(256, 128, 129, 130, 131, 132)

// Dot products of 32 signed bytes, from zero.
#define REPRO_NEW_INTEGERS(p, q, r, s) , "=r"(sums[p]), "=r"(sums[q]), "=r"(sums[r]), "=r"(sums[s])
#define REPRO_BYTE_WGMMA(WIDTH, A, B, C, D, E)                                                                \
  template <>                                                                                                 \
  struct ByteWgmma<WIDTH> {                                                                                   \
    static __device__ __forceinline__ void multiply(int* sums, const std::uint32_t* a, MatrixDescriptor b) {  \
      asm volatile("wgmma.mma_async.sync.aligned.m64n" #WIDTH "k32.s32.s8.s8 {%0, %1, %2, %3"                 \
                   REPRO_SUMS_##WIDTH(REPRO_SUM_NAMES) "}, {%" #A ", %" #B ", %" #C ", %" #D "}, %" #E ", 0;" \
                   : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])                               \
                     REPRO_SUMS_##WIDTH(REPRO_NEW_INTEGERS)                                                   \
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.bits()));                              \
    }                                                                                                         \
  };

REPRO_BYTE_WGMMA(32, 16, 17, 18, 19, 20)
REPRO_BYTE_WGMMA(64, 32, 33, 34, 35, 36)
// clang-format on

}  // namespace repro::ptx
