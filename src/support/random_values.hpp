// Seeded inputs, made from integer bits so that every machine and library gives the same ones.
#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <string_view>
#include <vector>

#include "repro/dtype.hpp"

namespace repro::support {

// An integer type gets the nearest thing: `tiny` is next to zero, and `huge` at the ends of its range.
enum class Values : std::uint8_t {
  normal,    // close to the standard normal distribution
  spread,    // exponents far apart, so that terms are truncated
  near_two,  // positive with large significands: a block's sum passes 2^31 units
  sparse,    // mostly zeros of both signs
  tiny,      // subnormal numbers, and products near the underflow of f32 (for f64, its own)
  huge,      // sums near the overflow of the output type
  special,   // normal, with a few infinities, NaNs and zeros
  any_bits,
  // These are finite, and every bit of the significand is random.
  full_precision,  // magnitudes from 1/8 to 4
  half_range,      // the widest exponents whose products stay finite and normal
  whole_range,     // every exponent
  least,           // the subnormal numbers and the binade above them
  greatest,        // the top three binades: partial sums overflow
  fine_normal,     // as `normal`, whose values have only 20 bits below f64
};

std::string_view name(Values values);

// The bits of `value`, rounded to nearest even. The 16-bit types go by way of f32. Beyond its range, an e4m3
// is NaN and an integer is the nearest end.
std::uint64_t bits_of(double value, DType dtype);

// The numbers from 0 to count - 1, shuffled.
std::vector<std::int64_t> random_order(std::int64_t count, std::uint64_t seed);

class RandomValues {
 public:
  RandomValues(Values values, DType dtype, std::uint64_t seed)
      : values_(values), dtype_(dtype), engine_(seed) {}

  // The bits of the next element.
  std::uint64_t next();

 private:
  std::uint64_t below(std::uint64_t limit) { return engine_() % limit; }
  int between(int least, int greatest);
  double normal();
  double scaled_normal(std::array<int, 2> exponents);
  std::uint64_t integer();
  std::uint64_t any_bits();
  std::uint64_t with_exponent_field(int least, int greatest);

  Values values_;
  DType dtype_;
  std::mt19937_64 engine_;
};

}  // namespace repro::support
