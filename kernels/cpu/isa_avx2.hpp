// Compiled with AVX2, FMA and F16C enabled.
#pragma once

#include <immintrin.h>

#include "kernels/cpu/target.hpp"

namespace repro::cpu {
namespace {

struct Avx2 {
  static constexpr Target kTarget = Target::avx2;

  using Floats [[gnu::vector_size(32)]] = float;
  using Doubles [[gnu::vector_size(32)]] = double;
  using Ints [[gnu::vector_size(32)]] = std::int32_t;
  using Words [[gnu::vector_size(32)]] = std::uint32_t;
  using Shorts [[gnu::vector_size(32)]] = std::int16_t;
  using Halves [[gnu::vector_size(16)]] = std::uint16_t;

  static constexpr int kRegisters = 16;

  static bool any(Ints mask) { return _mm256_movemask_epi8(reinterpret_cast<__m256i>(mask)) != 0; }
  static Words abs(Words value) {
    return reinterpret_cast<Words>(_mm256_abs_epi32(reinterpret_cast<__m256i>(value)));
  }
  static Doubles fma(Doubles x, Doubles y, Doubles addend) { return _mm256_fmadd_pd(x, y, addend); }
  static Floats fma(Floats x, Floats y, Floats addend) { return _mm256_fmadd_ps(x, y, addend); }
  static auto multiply_add(auto x, auto y, auto addend) { return fma(x, y, addend); }
  static Words multiply_pairs(Words x, Words y) {
    return reinterpret_cast<Words>(
        _mm256_madd_epi16(reinterpret_cast<__m256i>(x), reinterpret_cast<__m256i>(y)));
  }
  static Words widen_u8(const void* data) {
    return reinterpret_cast<Words>(_mm256_cvtepu8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(data))));
  }
  static Words widen_u16(const void* data) {
    return reinterpret_cast<Words>(_mm256_cvtepu16_epi32(load_half(data)));
  }
  static Floats widen_f16(const void* data) { return _mm256_cvtph_ps(load_half(data)); }
  static Doubles widen_f32(const void* data) { return _mm256_cvtps_pd(_mm_castsi128_ps(load_half(data))); }
  static Halves narrow_f16(Floats values) {
    return reinterpret_cast<Halves>(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  }
  static Words load_chunks(const char* first, std::int64_t stride) {
    return reinterpret_cast<Words>(_mm256_set_m128i(load_half(first + stride), load_half(first)));
  }
  static __m128i load_half(const void* data) { return _mm_loadu_si128(static_cast<const __m128i*>(data)); }
};

using ThisIsa = Avx2;

}  // namespace
}  // namespace repro::cpu
