// Compiled with AVX-512 BW and DQ enabled.
#include <immintrin.h>

#include "kernels/cpu/simd_chains.hpp"

namespace repro::cpu {
namespace {

struct Avx512 {
  using Floats [[gnu::vector_size(64)]] = float;
  using Ints [[gnu::vector_size(64)]] = std::int32_t;
  using Words [[gnu::vector_size(64)]] = std::uint32_t;
  using Shorts [[gnu::vector_size(64)]] = std::int16_t;

  static bool any(Ints mask) { return _mm512_movepi32_mask(reinterpret_cast<__m512i>(mask)) != 0; }
  static Words abs(Words value) {
    return reinterpret_cast<Words>(_mm512_maskz_abs_epi32(0xFFFF, reinterpret_cast<__m512i>(value)));
  }
};

}  // namespace

constinit const Target kAvx512Target = SimdChains<Avx512>::target("avx512");

}  // namespace repro::cpu
