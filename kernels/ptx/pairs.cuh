// Two 16-bit numbers in a word, for sm_80 and later.
#pragma once

#include <cstdint>

#include "repro/dtype.hpp"

namespace repro::ptx {

// Each half is rounded once, to nearest even. Subnormals are kept.
template <DType kType>
__device__ __forceinline__ std::uint32_t fma_pair(std::uint32_t x, std::uint32_t y, std::uint32_t addend) {
  std::uint32_t pair = 0;
  if constexpr (kType == DType::bf16) {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(x), "r"(y), "r"(addend));
  } else {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(x), "r"(y), "r"(addend));
  }
  return pair;
}

// One half in both. As an operand of `fma_pair` it takes no instruction.
__device__ __forceinline__ std::uint32_t half_twice(std::uint32_t pair, bool high) {
  std::uint32_t twice = 0;
  if (high) {
    asm("{ .reg .b16 l, h; mov.b32 {l, h}, %1; mov.b32 %0, {h, h}; }" : "=r"(twice) : "r"(pair));
  } else {
    asm("{ .reg .b16 l, h; mov.b32 {l, h}, %1; mov.b32 %0, {l, l}; }" : "=r"(twice) : "r"(pair));
  }
  return twice;
}

// (word & mask) | bits. With two constants, the compiler would take two instructions.
__device__ __forceinline__ std::uint32_t masked_into(std::uint32_t word, std::uint32_t mask,
                                                     std::uint32_t bits) {
  std::uint32_t result = 0;
  asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
  return result;
}

}  // namespace repro::ptx
