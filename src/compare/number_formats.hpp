// What the bits of each element type mean. Nothing here branches, so that loops over it vectorise.
//
// A format has a `Word` of bits; its `value`, as the narrowest `Real` that suits; and its `rank`, a signed
// integer that rises by one from each number to the next.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "src/compare/element_type.hpp"

namespace repro::compare {

static_assert(std::endian::native == std::endian::little, "element streams are little-endian");

template <class Word>
inline constexpr Word kTopBit = Word{1} << (8 * sizeof(Word) - 1);

template <class Word>
Word load(const std::byte* words, std::size_t index) {
  Word word;
  std::memcpy(&word, words + index * sizeof word, sizeof word);
  return word;
}

// The same as a cast, for which AVX2 has no instruction: each half is planted in a double's significand.
template <class Integer>
double wide_integer_to_double(Integer integer) {
  constexpr std::uint64_t kBias = std::is_signed_v<Integer> ? kTopBit<std::uint64_t> : 0;
  const std::uint64_t biased = static_cast<std::uint64_t>(integer) ^ kBias;
  const auto high = std::bit_cast<double>(std::bit_cast<std::uint64_t>(0x1p84) | biased >> 32);
  const auto low = std::bit_cast<double>(std::bit_cast<std::uint64_t>(0x1p52) | (biased & UINT32_MAX));
  return (high - (0x1p84 + 0x1p52 + static_cast<double>(kBias))) + low;
}

template <class Integer>
struct IntegerFormat {
  using Word = std::make_unsigned_t<Integer>;
  using Real = std::conditional_t<sizeof(Word) <= 2, float, double>;
  static constexpr bool kIsInteger = true;

  static Real value(Word word) {
    if constexpr (sizeof(Word) == 8) return wide_integer_to_double(static_cast<Integer>(word));
    return static_cast<Real>(static_cast<Integer>(word));
  }
  static auto rank(Word word) {
    return static_cast<std::make_signed_t<Word>>(std::is_signed_v<Integer> ? word : word ^ kTopBit<Word>);
  }
};

template <class Bits, class Number = float>
struct SignAndMagnitude {
  using Word = Bits;
  using Real = Number;
  static constexpr bool kIsInteger = false;

  // Both zeros have rank 0.
  static auto rank(Word word) {
    using Signed = std::make_signed_t<Word>;
    const auto magnitude = static_cast<Signed>(word & (kTopBit<Word> - 1));
    const auto negative = static_cast<Signed>(static_cast<Signed>(word) >> (8 * sizeof word - 1));
    return static_cast<Signed>((magnitude ^ negative) - negative);
  }
};

template <class Word, class Real>
struct NativeFormat : SignAndMagnitude<Word, Real> {
  static Real value(Word word) { return std::bit_cast<Real>(word); }
};

struct BFloat16Format : SignAndMagnitude<std::uint16_t> {
  static float value(Word word) { return std::bit_cast<float>(std::uint32_t{word} << 16); }
};

enum class NanCodes : std::uint8_t { ieee, all_ones, negative_zero };

template <class Word, int kFractionBits, int kBias, NanCodes kNans>
struct SmallFormat : SignAndMagnitude<Word> {
  static float value(Word word) {
    constexpr std::int32_t kAllOnes = kTopBit<Word> - 1;
    constexpr float kLeastStep = 1.0F / static_cast<float>(1 << (kBias + kFractionBits - 1));
    const auto ones_if = [](bool condition) { return -static_cast<std::uint32_t>(condition); };

    const std::int32_t magnitude = word & kAllOnes;
    const std::int32_t exponent = magnitude >> kFractionBits;
    const std::uint32_t normal = (magnitude << (23 - kFractionBits)) + ((127 - kBias) << 23);
    const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * kLeastStep);
    std::uint32_t bits = (normal & ones_if(exponent != 0)) | (subnormal & ones_if(exponent == 0));
    if constexpr (kNans == NanCodes::ieee) {
      bits |= 0x7F800000U & ones_if(exponent == kAllOnes >> kFractionBits);
    } else {
      bits |=
          0x7FC00000U & ones_if(kNans == NanCodes::all_ones ? magnitude == kAllOnes : word == kTopBit<Word>);
    }
    return std::bit_cast<float>(bits | (kTopBit<std::uint32_t> & ones_if(word > kAllOnes)));
  }
};

struct PowerOfTwoFormat : IntegerFormat<std::uint8_t> {
  static constexpr bool kIsInteger = false;

  // The top fraction bit turns code 0 into 2^-127, and code 255 into a NaN.
  static float value(Word word) {
    return std::bit_cast<float>(std::uint32_t{word} << 23 | (word == 0 || word == 255 ? 1U << 22 : 0));
  }
};

// For types that are compared as bits alone.
struct NoFormat {};

// Calls `visitor` with the format of the type, or of each part of a complex type.
template <class Visitor>
auto visit_format(ElementType type, const Visitor& visitor) {
  using enum ElementType;
  switch (type) {
    case i8: return visitor(IntegerFormat<std::int8_t>{});
    case i16: return visitor(IntegerFormat<std::int16_t>{});
    case i32: return visitor(IntegerFormat<std::int32_t>{});
    case i64: return visitor(IntegerFormat<std::int64_t>{});
    case boolean:
    case u8: return visitor(IntegerFormat<std::uint8_t>{});
    case u16: return visitor(IntegerFormat<std::uint16_t>{});
    case u32: return visitor(IntegerFormat<std::uint32_t>{});
    case u64: return visitor(IntegerFormat<std::uint64_t>{});
    case c32:
    case f16: return visitor(SmallFormat<std::uint16_t, 10, 15, NanCodes::ieee>{});
    case bf16: return visitor(BFloat16Format{});
    case c64:
    case f32: return visitor(NativeFormat<std::uint32_t, float>{});
    case c128:
    case f64: return visitor(NativeFormat<std::uint64_t, double>{});
    case e4m3: return visitor(SmallFormat<std::uint8_t, 3, 7, NanCodes::all_ones>{});
    case e5m2: return visitor(SmallFormat<std::uint8_t, 2, 15, NanCodes::ieee>{});
    case e4m3fnuz: return visitor(SmallFormat<std::uint8_t, 3, 8, NanCodes::negative_zero>{});
    case e5m2fnuz: return visitor(SmallFormat<std::uint8_t, 2, 16, NanCodes::negative_zero>{});
    case e8m0: return visitor(PowerOfTwoFormat{});
    default: return visitor(NoFormat{});
  }
}

template <class Format>
concept NumberFormat = !std::is_same_v<Format, NoFormat>;

template <class Rank>
std::make_unsigned_t<Rank> steps_between(Rank a, Rank b) {
  using Steps = std::make_unsigned_t<Rank>;
  return static_cast<Steps>(std::max(a, b)) - static_cast<Steps>(std::min(a, b));
}

}  // namespace repro::compare
