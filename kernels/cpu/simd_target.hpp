#pragma once

#include "kernels/cpu/simd_chains.hpp"
#include "kernels/cpu/simd_reduce.hpp"

namespace repro::cpu {

template <class Isa>
consteval Target make_target(const char* name) noexcept {
  return {name, SimdChains<Isa>::decode, SimdChains<Isa>::advance_chains, SimdReduce<Isa>::add_pairwise,
          SimdReduce<Isa>::estimate};
}

}  // namespace repro::cpu
