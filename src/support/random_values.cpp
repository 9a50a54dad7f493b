#include "src/support/random_values.hpp"

#include <array>
#include <bit>
#include <cmath>

#include "kernels/arith/formats.hpp"

namespace repro::support {

std::uint32_t bits_of(float value, DType dtype) {
  return dtype == DType::f32 ? std::bit_cast<std::uint32_t>(value) : arith::narrow(value, dtype);
}

// The sum of twelve uniform numbers has variance 1.
float RandomValues::normal() {
  int sum = 0;
  for (int draw = 0; draw < 3; ++draw) {
    const std::uint64_t bits = engine_();
    for (int shift = 0; shift < 64; shift += 16) sum += static_cast<int>(bits >> shift & 0xFFFF);
  }
  return static_cast<float>(sum - 6 * 0xFFFF) * 0x1p-16F;
}

float RandomValues::scaled_normal(int least_exponent, int greatest_exponent) {
  const int exponent = least_exponent + static_cast<int>(below(greatest_exponent - least_exponent + 1));
  return std::ldexp(normal(), exponent);
}

std::uint32_t RandomValues::next() {
  const bool f16 = dtype_ == DType::f16;
  float value = 0;
  switch (values_) {
    case Values::normal: value = normal(); break;
    case Values::spread: value = f16 ? scaled_normal(-12, 4) : scaled_normal(-20, 20); break;
    case Values::near_two: value = 2 - static_cast<float>(1 + below(2)) * (f16 ? 0x1p-10F : 0x1p-7F); break;
    case Values::sparse: value = below(8) == 0 ? normal() : std::copysign(0.0F, normal()); break;
    case Values::tiny:
      value = f16             ? scaled_normal(-24, -12)
              : below(8) == 0 ? scaled_normal(-133, -125)
                              : scaled_normal(-76, -62);
      break;
    case Values::huge: value = f16 ? scaled_normal(3, 7) : scaled_normal(56, 63); break;
    case Values::special: {
      constexpr std::array kSpecials{INFINITY, -INFINITY, NAN, 0.0F, -0.0F, 0.0F};
      const std::uint64_t pick = below(400);
      value = pick < kSpecials.size() ? kSpecials[pick] : normal();
      break;
    }
    case Values::any_bits: return static_cast<std::uint32_t>(engine_() >> (64 - 8 * size_of(dtype_)));
  }
  return bits_of(value, dtype_);
}

}  // namespace repro::support
