// The weights of any-order attention in SIMD.
#pragma once

#include "kernels/attention/any_order_rules.hpp"
#include "kernels/attention/cpu/any_order_kernels.hpp"
#include "kernels/attention/cpu/simd_softmax.hpp"

namespace repro::cpu {

// AnyOrderWeightKernels describes the public functions.
template <class Isa>
class SimdAnyOrder {
  using Slabs = SimdSlabs<Isa, float>;
  using Lanes = SimdLanes<Isa, float>;
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Words = typename Isa::Words;
  static constexpr int kLanes = Slabs::kLanes;

 public:
  static void survey(const float* scores, int count, float to_exponent, const int* value_exponents,
                     GreatestExponents& greatest) {
    Ints of_weights = Ints{} + greatest.of_weights;
    Ints of_terms = Ints{} + greatest.of_terms;
    Ints is_nan{};
    for (int i = 0; i < count; i += kLanes) {
      const Floats exponents = Slabs::load(scores + i) * to_exponent;
      const Exponents parts = split(exponents);
      is_nan |= ~(exponents < arith::kHugeExponent);
      of_weights = parts.counts ? max(of_weights, parts.floor) : of_weights;
      of_terms = parts.counts ? max(of_terms, parts.floor + load(value_exponents + i)) : of_terms;
    }
    greatest = {Lanes::greatest_lane(of_weights), Lanes::greatest_lane(of_terms),
                greatest.is_nan || Isa::any(is_nan)};
  }

  [[gnu::flatten]] static std::int64_t weigh(const float* scores, int count, float to_exponent,
                                             const int* value_exponents, int denominator_cut,
                                             int numerator_cut, std::uint32_t* weights) {
    Words low_sums{};
    Words high_sums{};
    for (int i = 0; i < count; i += kLanes) {
      const Exponents parts = split(Slabs::load(scores + i) * to_exponent);
      const Floats power = SimdSoftmax<Isa, float>::exp2_of_fraction(to_floats(parts.rest) * 0x1p-10F);
      const auto significands =
          reinterpret_cast<Words>(nearest(parts.rest < 0 ? power * 2048 : power * 1024) & parts.counts);
      const Words plain = in_units(significands, parts.floor, denominator_cut);
      low_sums += plain & 0xFFFF;
      high_sums += plain >> 16;
      Slabs::store(weights + i,
                   in_units(significands, parts.floor + load(value_exponents + i), numerator_cut));
    }
    std::uint32_t low = 0;
    std::uint32_t high = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      low += low_sums[lane];
      high += high_sums[lane];
    }
    return (std::int64_t{high} << 16) + low;
  }

  static constexpr AnyOrderWeightKernels kKernels{survey, weigh};

 private:
  struct Exponents {
    Ints counts;  // a mask
    Ints floor;
    Ints rest;  // from the nearest integer, in units of 2^-10
  };

  static Ints load(const void* source) { return Slabs::template load<Ints>(source); }
  static Ints max(Ints left, Ints right) { return left > right ? left : right; }
  static Floats to_floats(Ints integers) { return __builtin_convertvector(integers, Floats); }

  // For magnitudes below 2^22.
  static Ints nearest(Floats values) {
    const Floats rounder = Lanes::splat(0x1.8p23F);
    return reinterpret_cast<Ints>(values + rounder) - reinterpret_cast<Ints>(rounder);
  }

  static Exponents split(Floats exponents) {
    const Ints counts = (exponents > -arith::kHugeExponent) & (exponents < arith::kHugeExponent);
    const Floats kept = counts ? exponents : Floats{};
    const Ints whole = nearest(kept);
    const Ints rest = nearest((kept - to_floats(whole)) * 1024);
    return {counts, whole + (rest >> 10), rest};
  }

  // As arith::weight_in_units.
  static Words in_units(Words significands, Ints exponents, int cut) {
    const auto shifts = reinterpret_cast<Words>(cut + 7 - exponents);
    return shifts < 32 ? significands << 21 >> (shifts & 31) : Words{};
  }
};

}  // namespace repro::cpu
