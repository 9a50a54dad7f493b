// What each instruction set offers for products of bytes, on top of `ThisIsa`. A lane holds four of them.
//
// One with kHasDots has `add_dots`, which adds each lane's four products to its sum. The others have
// `pair_sums`, which adds products in twos, and `add_pairs`, which adds each lane's two sums of 16 bits.
// Activations are signed, and never -128. Weights are below 128, unless kIsSigned.
#pragma once

#include "kernels/cpu/this_isa.hpp"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

namespace repro::cpu {
namespace {

using SixteenBytes [[gnu::vector_size(16)]] = std::uint8_t;

#if defined(REPRO_TARGET_AVX512)

struct ByteIsa : Avx512 {
  static constexpr int kVectors = 2;  // of weights, whose sub-blocks the registers hold at once
  static constexpr bool kHasDots = true;
  static constexpr bool kTakesSignedWeights = false;  // but any unsigned byte

  static Ints add_dots(Ints sums, Words weights, Words codes) {
    return reinterpret_cast<Ints>(_mm512_dpbusd_epi32(raw(sums), raw(weights), raw(codes)));
  }
  static Words look_up(SixteenBytes table, Words indices) {
    return reinterpret_cast<Words>(
        _mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(0xFFFF, load_chunk(&table)), raw(indices)));
  }
  static void store_low_bytes(std::int8_t* target, Ints values) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(target), _mm512_maskz_cvtepi32_epi8(0xFFFF, raw(values)));
  }
  static __m512i raw(auto vector) { return reinterpret_cast<__m512i>(vector); }
};

#elif defined(REPRO_TARGET_AVX2)

struct ByteIsa : Avx2 {
  static constexpr int kVectors = 1;
  static constexpr bool kHasDots = false;
  static constexpr bool kTakesSignedWeights = true;

  template <bool kIsSigned>
  static Shorts pair_sums(Words weights, Words codes) {
    return reinterpret_cast<Shorts>(
        kIsSigned
            ? _mm256_maddubs_epi16(_mm256_abs_epi8(raw(weights)), _mm256_sign_epi8(raw(codes), raw(weights)))
            : _mm256_maddubs_epi16(raw(weights), raw(codes)));
  }
  static Ints add_pairs(Shorts pairs) {
    return reinterpret_cast<Ints>(_mm256_madd_epi16(raw(pairs), _mm256_set1_epi16(1)));
  }
  static Words look_up(SixteenBytes table, Words indices) {
    return reinterpret_cast<Words>(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_half(&table)), raw(indices)));
  }
  static void store_low_bytes(std::int8_t* target, Ints values) {
    const __m128i shorts =
        _mm_packs_epi32(_mm256_castsi256_si128(raw(values)), _mm256_extracti128_si256(raw(values), 1));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(target), _mm_packs_epi16(shorts, shorts));
  }
  static __m256i raw(auto vector) { return reinterpret_cast<__m256i>(vector); }
};

#elif defined(__aarch64__)

struct ByteIsa : Portable {
  static constexpr int kVectors = 2;
  static constexpr bool kTakesSignedWeights = true;

#ifdef REPRO_BYTE_DOTS
  static constexpr bool kHasDots = true;

  static Ints add_dots(Ints sums, Words weights, Words codes) {
    return vdotq_s32(sums, raw(weights), raw(codes));
  }
#else
  static constexpr bool kHasDots = false;

  template <bool kIsSigned>
  static Shorts pair_sums(Words weights, Words codes) {
    return vpaddq_s16(vmull_s8(vget_low_s8(raw(weights)), vget_low_s8(raw(codes))),
                      vmull_high_s8(raw(weights), raw(codes)));
  }
  static Ints add_pairs(Shorts pairs) { return vpaddlq_s16(pairs); }
#endif
  static Words look_up(SixteenBytes table, Words indices) {
    return reinterpret_cast<Words>(vqtbl1q_u8(table, reinterpret_cast<uint8x16_t>(indices)));
  }
  static void store_low_bytes(std::int8_t* target, Ints values) {
    const int8x16_t bytes = vuzp1q_s8(vuzp1q_s8(raw(values), raw(values)), raw(values));
    __builtin_memcpy(target, &bytes, 4);
  }
  static Floats widen_f16(const void* data) {
    float16x4_t halves;
    __builtin_memcpy(&halves, data, sizeof halves);
    return vcvt_f32_f16(halves);
  }
  static int8x16_t raw(auto vector) { return reinterpret_cast<int8x16_t>(vector); }
};

#else

struct ByteIsa : Portable {
  static constexpr int kVectors = 1;
  static constexpr bool kHasDots = false;
  static constexpr bool kTakesSignedWeights = true;

  template <bool kIsSigned>
  static Shorts pair_sums(Words weights, Words codes) {
    const auto high = [](Words bytes) { return reinterpret_cast<Shorts>(bytes) >> 8; };
    return high(weights) * high(codes) + high(weights << 8) * high(codes << 8);
  }
  static Ints add_pairs(Shorts pairs) {
    return (reinterpret_cast<Ints>(pairs) >> 16) +
           (reinterpret_cast<Ints>(reinterpret_cast<Words>(pairs) << 16) >> 16);
  }
  [[gnu::noinline]] static Words look_up(SixteenBytes table, Words indices) {
    auto bytes = reinterpret_cast<SixteenBytes>(indices);
    for (int i = 0; i < 16; ++i) bytes[i] = table[bytes[i]];
    return reinterpret_cast<Words>(bytes);
  }
  static void store_low_bytes(std::int8_t* target, Ints values) {
    for (int i = 0; i < 4; ++i) target[i] = static_cast<std::int8_t>(values[i]);
  }
};

#endif

}  // namespace
}  // namespace repro::cpu
