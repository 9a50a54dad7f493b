// For any CPU: the compiler maps these vectors to SSE2, NEON or plain instructions.
#pragma once

#include <cmath>
#include <cstring>

#include "kernels/arith/formats.hpp"
#include "kernels/cpu/target.hpp"

namespace repro::cpu {
namespace {

struct Portable {
  static constexpr Target kTarget = Target::portable;

  using Floats [[gnu::vector_size(16)]] = float;
  using Doubles [[gnu::vector_size(16)]] = double;
  using Ints [[gnu::vector_size(16)]] = std::int32_t;
  using Words [[gnu::vector_size(16)]] = std::uint32_t;
  using Shorts [[gnu::vector_size(16)]] = std::int16_t;
  using Halves [[gnu::vector_size(8)]] = std::uint16_t;

  static constexpr int kRegisters = 16;

  static bool any(Ints mask) { return (mask[0] | mask[1] | mask[2] | mask[3]) != 0; }
  static Words abs(Words value) { return value >> 31 == 0 ? value : -value; }
  static Doubles fma(Doubles x, Doubles y, Doubles addend) {
    return Doubles{std::fma(x[0], y[0], addend[0]), std::fma(x[1], y[1], addend[1])};
  }
#ifdef FP_FAST_FMAF
  static Floats fma(Floats x, Floats y, Floats addend) {
    const auto at = [&](int lane) { return std::fma(x[lane], y[lane], addend[lane]); };
    return Floats{at(0), at(1), at(2), at(3)};
  }
#else
  // std::fma would be a call for each lane. f64 holds the products exactly, and a sum that is rounded to odd
  // there rounds to f32 as the exact one does.
  [[gnu::noinline]] static Floats fma(Floats x, Floats y, Floats addend) {
    using Longs [[gnu::vector_size(16)]] = std::int64_t;
    const auto pair_from = [&](int lane) {
      const auto widened = [lane](Floats all) { return Doubles{all[lane], all[lane + 1]}; };
      const Doubles product = widened(x) * widened(y);
      const Doubles sum = product + widened(addend);
      const Doubles added = sum - product;
      const Doubles error = (product - (sum - added)) + (widened(addend) - added);
      const auto too_large = reinterpret_cast<Longs>(error * sum < 0);
      const auto too_small = reinterpret_cast<Longs>(error * sum > 0);
      return reinterpret_cast<Doubles>((reinterpret_cast<Longs>(sum) + too_large) |
                                       ((too_large | too_small) & 1));
    };
    return __builtin_convertvector(__builtin_shufflevector(pair_from(0), pair_from(2), 0, 1, 2, 3), Floats);
  }
#endif
  static auto multiply_add(auto x, auto y, auto addend) { return x * y + addend; }
  // Each lane holds two signed 16-bit factors, whose products are added.
  static Words multiply_pairs(Words x, Words y) {
    const auto high = [](Words pairs) {
      return reinterpret_cast<Words>(reinterpret_cast<Ints>(pairs) >> 16);
    };
    return high(x) * high(y) + high(x << 16) * high(y << 16);
  }
  static Words widen_u8(const void* data) {
    const auto* bytes = static_cast<const std::uint8_t*>(data);
    return Words{bytes[0], bytes[1], bytes[2], bytes[3]};
  }
  static Words widen_u16(const void* data) {
    Halves halves;
    memcpy(&halves, data, sizeof halves);
    return __builtin_convertvector(halves, Words);
  }
  static Floats widen_f16(const void* data) {
    const Words bits = widen_u16(data);
    const auto magnitude = reinterpret_cast<Ints>(bits & 0x7FFF);
    const auto subnormal = reinterpret_cast<Ints>(__builtin_convertvector(magnitude, Floats) * 0x1p-24F);
    const Ints rebias = magnitude >= 0x7C00 ? Ints{} + (255 - 31) : Ints{} + (arith::kF32Bias - 15);
    const Ints widened =
        magnitude < 0x400 ? subnormal : (magnitude << 13) + (rebias << arith::kF32FractionBits);
    return reinterpret_cast<Floats>(reinterpret_cast<Words>(widened) | (bits & 0x8000) << 16);
  }
  static Halves narrow_f16(Floats values) {
    const auto at = [&](int lane) { return arith::narrow(values[lane], DType::f16); };
    return Halves{at(0), at(1), at(2), at(3)};
  }
  static Words load_chunks(const char* first, std::int64_t /*stride*/) {
    Words chunk;
    memcpy(&chunk, first, sizeof chunk);
    return chunk;
  }
  static Doubles widen_f32(const void* data) {
    float pair[2];
    memcpy(pair, data, sizeof pair);
    return Doubles{pair[0], pair[1]};
  }
};

using ThisIsa = Portable;

}  // namespace
}  // namespace repro::cpu
