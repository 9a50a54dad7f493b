// Compiled with AVX2 enabled.
#include <immintrin.h>

#include "kernels/cpu/simd_chains.hpp"

namespace repro::cpu {
namespace {

struct Avx2 {
  using Floats [[gnu::vector_size(32)]] = float;
  using Ints [[gnu::vector_size(32)]] = std::int32_t;
  using Words [[gnu::vector_size(32)]] = std::uint32_t;
  using Shorts [[gnu::vector_size(32)]] = std::int16_t;

  static bool any(Ints mask) { return _mm256_movemask_epi8(reinterpret_cast<__m256i>(mask)) != 0; }
  static Words abs(Words value) {
    return reinterpret_cast<Words>(_mm256_abs_epi32(reinterpret_cast<__m256i>(value)));
  }
};

}  // namespace

constinit const Target kAvx2Target = SimdChains<Avx2>::target("avx2");

}  // namespace repro::cpu
