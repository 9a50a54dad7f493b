// wgmma, for sm_90a: a warpgroup takes 64 x kWidth sums through 32 bytes of k, with both operands in shared
// memory.
#pragma once

#include "kernels/ptx/grid.cuh"
#include "repro/dtype.hpp"

namespace repro::ptx {

// Where an operand lies in shared memory. Only `low` changes from one instruction to the next.
struct MatrixDescriptor {
  std::uint32_t low;
  std::uint32_t high;

  [[nodiscard]] __device__ __forceinline__ MatrixDescriptor advanced(int bytes) const {
    return {low + bytes / 16U, high};
  }
  [[nodiscard]] __device__ __forceinline__ std::uint64_t bits() const {
    return std::uint64_t{high} << 32 | low;
  }
};

// Lines of `line_bytes` (32, 64 or 128), swizzled in groups of eight. `chunk_bytes` matters only where lines
// run across the operand's rows: it leads to the rows that follow a line's last.
__device__ __forceinline__ MatrixDescriptor matrix_descriptor(SharedAddress start, int line_bytes,
                                                              int chunk_bytes) {
  const std::uint32_t swizzle = line_bytes == 128 ? 1 : line_bytes == 64 ? 2 : 3;
  return {(start & 0x3FFFF) / 16 | chunk_bytes / 16U << 16, 8 * line_bytes / 16U | swizzle << 30};
}

__device__ __forceinline__ void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ __forceinline__ void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kPending>
__device__ __forceinline__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving uses of the sums across a fence or a wait.
template <int kCount>
__device__ __forceinline__ void pin_registers(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

template <int kCount>
__device__ __forceinline__ void pin_registers(std::int32_t (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(sums[i])::"memory");
}

struct WgmmaKind {
  DType a;  // f32 stands for tf32
  DType b;
  bool a_k_major = true;  // only 16-bit operands may be otherwise
  bool b_k_major = true;
  bool accumulates = true;  // else the sums start from +0; only for 8-bit floats
};

template <int kWidth>
struct Wgmma;

// Inline assembly must spell out its operands. REPRO_SUMS_w(F) gives F the numbers of all but the first four.
// clang-format off
#define REPRO_SUMS_8(F)
#define REPRO_SUMS_16(F) F(4, 5, 6, 7)
#define REPRO_SUMS_32(F) REPRO_SUMS_16(F) F(8, 9, 10, 11) F(12, 13, 14, 15)
#define REPRO_SUMS_48(F) REPRO_SUMS_32(F) F(16, 17, 18, 19) F(20, 21, 22, 23)
#define REPRO_SUMS_64(F) REPRO_SUMS_48(F) F(24, 25, 26, 27) F(28, 29, 30, 31)
#define REPRO_SUMS_80(F) REPRO_SUMS_64(F) F(32, 33, 34, 35) F(36, 37, 38, 39)
#define REPRO_SUMS_96(F) REPRO_SUMS_80(F) F(40, 41, 42, 43) F(44, 45, 46, 47)
#define REPRO_SUMS_112(F) REPRO_SUMS_96(F) F(48, 49, 50, 51) F(52, 53, 54, 55)
#define REPRO_SUMS_128(F) REPRO_SUMS_112(F) F(56, 57, 58, 59) F(60, 61, 62, 63)
#define REPRO_SUMS_144(F) REPRO_SUMS_128(F) F(64, 65, 66, 67) F(68, 69, 70, 71)
#define REPRO_SUMS_160(F) REPRO_SUMS_144(F) F(72, 73, 74, 75) F(76, 77, 78, 79)
#define REPRO_SUMS_176(F) REPRO_SUMS_160(F) F(80, 81, 82, 83) F(84, 85, 86, 87)
#define REPRO_SUMS_192(F) REPRO_SUMS_176(F) F(88, 89, 90, 91) F(92, 93, 94, 95)
#define REPRO_SUMS_208(F) REPRO_SUMS_192(F) F(96, 97, 98, 99) F(100, 101, 102, 103)
#define REPRO_SUMS_224(F) REPRO_SUMS_208(F) F(104, 105, 106, 107) F(108, 109, 110, 111)
#define REPRO_SUMS_240(F) REPRO_SUMS_224(F) F(112, 113, 114, 115) F(116, 117, 118, 119)
#define REPRO_SUMS_256(F) REPRO_SUMS_240(F) F(120, 121, 122, 123) F(124, 125, 126, 127)
#define REPRO_SUM_NAMES(p, q, r, s) ", %" #p ", %" #q ", %" #r ", %" #s
#define REPRO_FLOATS(p, q, r, s) , "+f"(sums[p]), "+f"(sums[q]), "+f"(sums[r]), "+f"(sums[s])
#define REPRO_INTEGERS(p, q, r, s) , "+r"(sums[p]), "+r"(sums[q]), "+r"(sums[r]), "+r"(sums[s])

#define REPRO_WGMMA_ASM(WIDTH, A, B, TYPES, FLAGS, SUM, SUMS, ...)                                            \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #WIDTH TYPES                                               \
               " {%0, %1, %2, %3" REPRO_SUMS_##WIDTH(REPRO_SUM_NAMES) "}, %" #A ", %" #B ", " FLAGS ";"       \
               : SUM(sums[0]), SUM(sums[1]), SUM(sums[2]), SUM(sums[3]) REPRO_SUMS_##WIDTH(SUMS)              \
               : "l"(a.bits()), "l"(b.bits()), __VA_ARGS__)
#define REPRO_WGMMA_HALF(TYPES, WIDTH, A, B, X, Y)                                                            \
  REPRO_WGMMA_ASM(WIDTH, A, B, "k16.f32." TYPES, "1, 1, 1, %" #X ", %" #Y, "+f", REPRO_FLOATS,                \
                  "n"(kKind.a_k_major ? 0 : 1), "n"(kKind.b_k_major ? 0 : 1))
#define REPRO_WGMMA_FLOAT(TYPES, WIDTH, A, B, X, Y)                                                           \
  REPRO_WGMMA_ASM(WIDTH, A, B, TYPES, "%" #X ", 1, 1", "+f", REPRO_FLOATS, "n"(kKind.accumulates ? 1 : 0))
#define REPRO_WGMMA_INTEGER(WIDTH, A, B, X, Y)                                                                \
  REPRO_WGMMA_ASM(WIDTH, A, B, "k32.s32.s8.s8", "%" #X, "+r", REPRO_INTEGERS, "n"(1))

// The arguments after WIDTH are the numbers of the four operands that follow the sums.
#define REPRO_WGMMA(WIDTH, ...)                                                                               \
  template <>                                                                                                 \
  struct Wgmma<WIDTH> {                                                                                       \
    template <WgmmaKind kKind, class Sum>                                                                     \
    static __device__ __forceinline__ void run(Sum* sums, MatrixDescriptor a, MatrixDescriptor b) {           \
      if constexpr (kKind.a == DType::bf16) {                                                                 \
        REPRO_WGMMA_HALF("bf16.bf16", WIDTH, __VA_ARGS__);                                                    \
      } else if constexpr (kKind.a == DType::f16) {                                                           \
        REPRO_WGMMA_HALF("f16.f16", WIDTH, __VA_ARGS__);                                                      \
      } else if constexpr (kKind.a == DType::f32) {                                                           \
        REPRO_WGMMA_FLOAT("k8.f32.tf32.tf32", WIDTH, __VA_ARGS__);                                            \
      } else if constexpr (kKind.a == DType::i8) {                                                            \
        REPRO_WGMMA_INTEGER(WIDTH, __VA_ARGS__);                                                              \
      } else if constexpr (kKind.a == DType::e4m3 && kKind.b == DType::e4m3) {                                \
        REPRO_WGMMA_FLOAT("k32.f32.e4m3.e4m3", WIDTH, __VA_ARGS__);                                           \
      } else if constexpr (kKind.a == DType::e4m3) {                                                          \
        REPRO_WGMMA_FLOAT("k32.f32.e4m3.e5m2", WIDTH, __VA_ARGS__);                                           \
      } else if constexpr (kKind.b == DType::e4m3) {                                                          \
        REPRO_WGMMA_FLOAT("k32.f32.e5m2.e4m3", WIDTH, __VA_ARGS__);                                           \
      } else {                                                                                                \
        REPRO_WGMMA_FLOAT("k32.f32.e5m2.e5m2", WIDTH, __VA_ARGS__);                                           \
      }                                                                                                       \
    }                                                                                                         \
  };

REPRO_WGMMA(8, 4, 5, 6, 7)
REPRO_WGMMA(16, 8, 9, 10, 11)
REPRO_WGMMA(32, 16, 17, 18, 19)
REPRO_WGMMA(48, 24, 25, 26, 27)
REPRO_WGMMA(64, 32, 33, 34, 35)
REPRO_WGMMA(80, 40, 41, 42, 43)
REPRO_WGMMA(96, 48, 49, 50, 51)
REPRO_WGMMA(128, 64, 65, 66, 67)
REPRO_WGMMA(144, 72, 73, 74, 75)
REPRO_WGMMA(160, 80, 81, 82, 83)
REPRO_WGMMA(192, 96, 97, 98, 99)
REPRO_WGMMA(224, 112, 113, 114, 115)
REPRO_WGMMA(256, 128, 129, 130, 131)
// clang-format on

}  // namespace repro::ptx
