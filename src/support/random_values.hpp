// Seeded inputs, made from integer bits so that every machine and library gives the same ones.
#pragma once

#include <cstdint>
#include <random>

#include "repro/dtype.hpp"

namespace repro::support {

enum class Values : std::uint8_t {
  normal,    // close to the standard normal distribution
  spread,    // exponents far apart, so that terms are truncated
  near_two,  // positive with large significands: a block's sum passes 2^31 units
  sparse,    // mostly zeros of both signs
  tiny,      // subnormal numbers, and products near f32's underflow
  huge,      // sums near the overflow of the output type
  special,   // normal, with a few infinities, NaNs and zeros
  any_bits,
};

// The bits of `value`, rounded to nearest even.
std::uint32_t bits_of(float value, DType dtype);

class RandomValues {
 public:
  RandomValues(Values values, DType dtype, std::uint64_t seed)
      : values_(values), dtype_(dtype), engine_(seed) {}

  // The bits of the next element.
  std::uint32_t next();

 private:
  std::uint64_t below(std::uint64_t limit) { return engine_() % limit; }
  float normal();
  float scaled_normal(int least_exponent, int greatest_exponent);

  Values values_;
  DType dtype_;
  std::mt19937_64 engine_;
};

}  // namespace repro::support
