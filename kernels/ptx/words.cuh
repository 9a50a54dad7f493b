// Predicated global loads and stores of 2 to 16 bytes. The compiler would branch around each one, and compute
// its address inside the branch.
#pragma once

#include <cstdint>

namespace repro::ptx {

#define REPRO_IF(predicate, instruction) \
  "{ .reg .pred p; setp.ne.b32 p, " predicate ", 0; @p " instruction "; }"

// Two bytes go into the low half of a word.
template <int kBytes>
__device__ __forceinline__ void load_words_if(int wanted, const void* source, std::uint32_t* words) {
  if constexpr (kBytes == 2) {
    asm volatile(REPRO_IF("%2", "ld.global.u16 %0, [%1]")
                 : "+r"(words[0])
                 : "l"(source), "r"(wanted)
                 : "memory");
  } else if constexpr (kBytes == 4) {
    asm volatile(REPRO_IF("%2", "ld.global.b32 %0, [%1]")
                 : "+r"(words[0])
                 : "l"(source), "r"(wanted)
                 : "memory");
  } else if constexpr (kBytes == 8) {
    asm volatile(REPRO_IF("%3", "ld.global.v2.b32 {%0, %1}, [%2]")
                 : "+r"(words[0]), "+r"(words[1])
                 : "l"(source), "r"(wanted)
                 : "memory");
  } else {
    asm volatile(REPRO_IF("%5", "ld.global.v4.b32 {%0, %1, %2, %3}, [%4]")
                 : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
                 : "l"(source), "r"(wanted)
                 : "memory");
  }
}

// Loads 16 bytes, and brings their whole line into L2.
__device__ __forceinline__ void load_with_line_if(int wanted, const void* source, std::uint32_t* words) {
  asm volatile(REPRO_IF("%5", "ld.global.L2::128B.v4.b32 {%0, %1, %2, %3}, [%4]")
               : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
               : "l"(source), "r"(wanted)
               : "memory");
}

template <int kBytes>
__device__ __forceinline__ void store_words_if(int wanted, void* target, const std::uint32_t* words) {
  if constexpr (kBytes == 2) {
    asm volatile(REPRO_IF("%0", "st.global.u16 [%1], %2")::"r"(wanted), "l"(target), "r"(words[0])
                 : "memory");
  } else if constexpr (kBytes == 4) {
    asm volatile(REPRO_IF("%0", "st.global.b32 [%1], %2")::"r"(wanted), "l"(target), "r"(words[0])
                 : "memory");
  } else if constexpr (kBytes == 8) {
    asm volatile(REPRO_IF("%0", "st.global.v2.b32 [%1], {%2, %3}")::"r"(wanted), "l"(target), "r"(words[0]),
                 "r"(words[1])
                 : "memory");
  } else {
    asm volatile(REPRO_IF("%0", "st.global.v4.b32 [%1], {%2, %3, %4, %5}")::"r"(wanted), "l"(target),
                 "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
  }
}

#undef REPRO_IF

}  // namespace repro::ptx
