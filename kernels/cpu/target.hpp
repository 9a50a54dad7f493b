// The instruction sets that SIMD kernels are compiled for, and how an operation finds its own.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace repro::cpu {

enum class Target : std::uint8_t { portable, avx2, avx512 };

std::string_view name(Target target);

// Those that this CPU can run, the fastest first. All give the same bits.
std::vector<Target> supported_targets();

// `Kernels` is an operation's table of functions. Its simd.cpp is compiled once for each target, and defines
// this.
template <class Kernels, Target kTarget>
const Kernels& compiled_kernels();

template <class Kernels>
const Kernels& kernels_for([[maybe_unused]] Target target) {
#ifdef __x86_64__
  switch (target) {
    case Target::avx512: return compiled_kernels<Kernels, Target::avx512>();
    case Target::avx2: return compiled_kernels<Kernels, Target::avx2>();
    case Target::portable: break;
  }
#endif
  return compiled_kernels<Kernels, Target::portable>();
}

}  // namespace repro::cpu
