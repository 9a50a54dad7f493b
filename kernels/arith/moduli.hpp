// The small moduli of an exact GEMM, and the remainders that long integers leave.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/arith/host_device.hpp"

namespace repro::arith {

// Pairwise coprime, and a residue of each fits a byte.
inline constexpr std::array kModuli{256, 255, 253, 251, 247, 241, 239, 233, 229, 227,
                                    223, 217, 211, 199, 197, 193, 191, 181, 179, 173};
inline constexpr int kMaxModuli = kModuli.size();

class Modulus {
 public:
  Modulus() = default;

  // For integers of up to three words, to which `shift` is added first.
  constexpr Modulus(std::uint32_t value, int words, std::uint32_t shift)
      : value_(static_cast<float>(value)), reciprocal_((1 + 0x1p-21F) / value_) {
    for (std::uint32_t byte = 0, power = 1; byte < 4U * words; ++byte, power = power * 256 % value) {
      byte_weights_[byte / 4] |= power << byte % 4 * 8;
      offset_ = shift + value - power * 128 % value;
    }
  }

  // The words hold the integer plus 2^(32 kWords - 1).
  template <int kWords>
  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t remainder(const std::uint32_t (&words)[kWords]) const {
    std::uint32_t sum = offset_;
#ifdef __CUDA_ARCH__
    for (int i = 0; i < kWords; ++i) sum = __dp4a(words[i], byte_weights_[i], sum);
    // Small integers are the bits of subnormal floats, whose instructions are twice as fast. The sum is below
    // 2^20, where the reciprocal gives the exact quotient.
    const float tiny = __uint_as_float(sum);
    return __float_as_uint(__fmaf_rn(__fmul_rd(tiny, reciprocal_), -value_, tiny));
#else
    for (int bit = 0; bit < 32 * kWords; bit += 8)
      sum += (words[bit / 32] >> bit % 32 & 255) * (byte_weights_[bit / 32] >> bit % 32 & 255);
    return sum - static_cast<std::uint32_t>(sum * static_cast<double>(reciprocal_)) *
                     static_cast<std::uint32_t>(value_);
#endif
  }

  // For a modulus made for one word.
  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t remainder(std::int32_t integer) const {
    const std::uint32_t words[]{static_cast<std::uint32_t>(integer) ^ 1U << 31};
    return remainder(words);
  }

 private:
  float value_ = 0;
  float reciprocal_ = 0;                // too large, by less than one part in 2^20
  std::uint32_t byte_weights_[3] = {};  // byte j is 256^j modulo the value
  std::uint32_t offset_ = 0;            // takes away the top bit that makes an integer positive
};

}  // namespace repro::arith
