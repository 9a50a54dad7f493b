// For the files named simd.cpp, which are compiled once for each target, with its flags. All their code is a
// member of a template over `ThisIsa`, and calls no shared inline function at run time: the linker could
// otherwise give one target's instructions to another.
#pragma once

#if defined(REPRO_TARGET_AVX512)
#include "kernels/cpu/isa_avx512.hpp"
#elif defined(REPRO_TARGET_AVX2)
#include "kernels/cpu/isa_avx2.hpp"
#else
#include "kernels/cpu/isa_portable.hpp"
#endif
