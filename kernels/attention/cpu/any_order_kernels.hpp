// The SIMD kernels of any-order attention. Arrays are padded as in kernels.hpp.
#pragma once

#include "kernels/attention/cpu/kernels.hpp"

namespace repro::cpu {

// The keys in a span.
inline constexpr int kAnyOrderKeys = 64;

// The greatest exponents among a row's weights, without and with those of their values.
struct GreatestExponents {
  int of_weights;
  int of_terms;
  bool is_nan;
};

struct AnyOrderWeightKernels {
  void (*survey)(const float* scores, int count, float to_exponent, const int* value_exponents,
                 GreatestExponents& greatest);
  // Writes the numerators' weights, and returns the sum for the denominator.
  std::int64_t (*weigh)(const float* scores, int count, float to_exponent, const int* value_exponents,
                        int denominator_cut, int numerator_cut, std::uint32_t* weights);
};

// Two 16-bit integers that go into one sum: of each 32 terms, numbers i and i + 16.
using Pair = std::uint32_t;

// One factor of each product is a byte, so that 32 bits hold the sum of so many.
inline constexpr int kMostIntegerTerms = 256;
static_assert(std::int64_t{kMostIntegerTerms} * UINT8_MAX * INT16_MIN >= INT32_MIN);
inline constexpr int kWeightBytes = 4;

// Some queries or keys, and what an integer of each stands for.
struct RoundedHeads {
  const Pair* pairs;
  const float* units;
  int count;
};

struct IntegerKernels {
  // The f32 bits of each head's greatest magnitude.
  void (*find_magnitudes)(const Heads& heads, std::uint32_t* magnitudes);
  // These multiply each head by its factor, and round it. The first pairs the elements of a head, and gives a
  // row for each. The second pairs the heads, and gives a row for each pair.
  void (*round_along)(const Heads& heads, const float* factors, Sums<Pair> rounded);
  void (*round_across)(const Heads& heads, const float* factors, Sums<Pair> rounded);
  // Into [query][low or high byte][pair].
  void (*split_queries)(Sums<Pair> rounded, int rows, Pair* queries);
  // Into [pair][kAnyOrderKeys].
  void (*transpose_keys)(Sums<Pair> rounded, int count, Pair* keys);
  // Writes [query][kAnyOrderKeys]. It reads the queries two at a time.
  void (*find_dots)(const RoundedHeads& queries, const RoundedHeads& keys, int pairs, float* dots);
  // Adds one query's terms to [byte of the weight][the values' stride].
  void (*add_values)(const std::uint32_t* weights, int count, Sums<Pair> values, std::uint32_t* byte_sums);
  // Adds those sums, of so many queries, to [query][the same stride].
  void (*carry)(Sums<std::uint32_t> byte_sums, int rows, std::int64_t* numerators);
};

}  // namespace repro::cpu
