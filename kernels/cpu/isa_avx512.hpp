// Compiled with AVX-512 BW and DQ enabled.
#pragma once

#include <immintrin.h>

#include "kernels/cpu/target.hpp"

namespace repro::cpu {
namespace {

struct Avx512 {
  static constexpr Target kTarget = Target::avx512;

  using Floats [[gnu::vector_size(64)]] = float;
  using Doubles [[gnu::vector_size(64)]] = double;
  using Ints [[gnu::vector_size(64)]] = std::int32_t;
  using Words [[gnu::vector_size(64)]] = std::uint32_t;
  using Shorts [[gnu::vector_size(64)]] = std::int16_t;
  using Halves [[gnu::vector_size(32)]] = std::uint16_t;

  static constexpr int kRegisters = 32;

  static bool any(Ints mask) { return _mm512_movepi32_mask(reinterpret_cast<__m512i>(mask)) != 0; }
  static Words abs(Words value) {
    return reinterpret_cast<Words>(_mm512_maskz_abs_epi32(0xFFFF, reinterpret_cast<__m512i>(value)));
  }
  static Doubles fma(Doubles x, Doubles y, Doubles addend) { return _mm512_fmadd_pd(x, y, addend); }
  static Floats fma(Floats x, Floats y, Floats addend) { return _mm512_fmadd_ps(x, y, addend); }
  static auto multiply_add(auto x, auto y, auto addend) { return fma(x, y, addend); }
  static Words multiply_pairs(Words x, Words y) {
    return reinterpret_cast<Words>(
        _mm512_madd_epi16(reinterpret_cast<__m512i>(x), reinterpret_cast<__m512i>(y)));
  }
  static Words widen_u8(const void* data) {
    return reinterpret_cast<Words>(_mm512_maskz_cvtepu8_epi32(0xFFFF, load_chunk(data)));
  }
  static Words widen_u16(const void* data) {
    return reinterpret_cast<Words>(_mm512_maskz_cvtepu16_epi32(0xFFFF, load_half(data)));
  }
  static Floats widen_f16(const void* data) { return _mm512_maskz_cvtph_ps(0xFFFF, load_half(data)); }
  static Doubles widen_f32(const void* data) {
    return _mm512_maskz_cvtps_pd(0xFF, _mm256_castsi256_ps(load_half(data)));
  }
  static Halves narrow_f16(Floats values) {
    return reinterpret_cast<Halves>(_mm512_maskz_cvtps_ph(0xFFFF, values, _MM_FROUND_TO_NEAREST_INT));
  }
  // Masked broadcasts from memory leave the one shuffle port free.
  static Words load_chunks(const char* first, std::int64_t stride) {
    __m512i chunks = _mm512_maskz_broadcast_i32x4(0xFFFF, load_chunk(first));
    chunks = _mm512_mask_broadcast_i32x4(chunks, 0x00F0, load_chunk(first + stride));
    chunks = _mm512_mask_broadcast_i32x4(chunks, 0x0F00, load_chunk(first + 2 * stride));
    return reinterpret_cast<Words>(
        _mm512_mask_broadcast_i32x4(chunks, 0xF000, load_chunk(first + 3 * stride)));
  }
  static __m128i load_chunk(const void* data) { return _mm_loadu_si128(static_cast<const __m128i*>(data)); }
  static __m256i load_half(const void* data) { return _mm256_loadu_si256(static_cast<const __m256i*>(data)); }
};

using ThisIsa = Avx512;

}  // namespace
}  // namespace repro::cpu
