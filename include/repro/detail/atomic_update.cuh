#pragma once

#include "repro/detail/term.hpp"

namespace repro::detail {

// How many threads change one FixedPoint, in global or shared memory.
struct AtomicUpdate {
  __device__ static std::uint64_t add(std::uint64_t& word, std::uint64_t amount) {
    return atomicAdd(reinterpret_cast<unsigned long long*>(&word), amount);
  }
  __device__ static void set_bits(Specials& word, Specials bits) { atomicOr(&word, bits); }
};

}  // namespace repro::detail
