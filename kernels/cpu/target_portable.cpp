// For any CPU: the compiler maps these vectors to SSE2, NEON or plain instructions.
#include "kernels/cpu/simd_target.hpp"

namespace repro::cpu {
namespace {

struct Portable {
  using Floats [[gnu::vector_size(16)]] = float;
  using Doubles [[gnu::vector_size(16)]] = double;
  using Ints [[gnu::vector_size(16)]] = std::int32_t;
  using Words [[gnu::vector_size(16)]] = std::uint32_t;
  using Shorts [[gnu::vector_size(16)]] = std::int16_t;

  static bool any(Ints mask) { return (mask[0] | mask[1] | mask[2] | mask[3]) != 0; }
  static Words abs(Words value) { return value >> 31 == 0 ? value : -value; }
  static Doubles fma(Doubles x, Doubles y, Doubles addend) {
    return Doubles{std::fma(x[0], y[0], addend[0]), std::fma(x[1], y[1], addend[1])};
  }
  static auto multiply_add(auto x, auto y, auto addend) { return x * y + addend; }
  static Words widen_u16(const std::uint16_t* data) { return Words{data[0], data[1], data[2], data[3]}; }
  static Floats widen_f16(const std::uint16_t* data) {
    const auto at = [data](int index) { return arith::widen(data[index], DType::f16); };
    return Floats{at(0), at(1), at(2), at(3)};
  }
  static Doubles widen_f32(const void* data) {
    float pair[2];
    memcpy(pair, data, sizeof pair);
    return Doubles{pair[0], pair[1]};
  }
};

}  // namespace

constinit const Target kPortableTarget = make_target<Portable>("portable");

}  // namespace repro::cpu
