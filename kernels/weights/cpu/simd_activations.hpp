// The units and int8 codes of activations, on vectors along k.
#pragma once

#include "kernels/cpu/simd_lanes.hpp"
#include "kernels/weights/cpu/kernels.hpp"

namespace repro::cpu {

template <class Isa>
class SimdActivations {
  using Slabs = SimdSlabs<Isa, float>;
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;

  static constexpr int kLanes = Slabs::kLanes;
  static constexpr int kSubBlock = weights::kSubBlock;

 public:
  // The weights' codes are `zero` too high, and each 32 of them are multiplied in `pieces`, 1 or 2.
  template <int kBlock>
  [[gnu::noinline]] static void quantise(const float* values, int depth, ActivationCodes* out, int stride,
                                         int zero, int pieces) {
    for (int first = 0; first < depth; first += kBlock) {
      const float unit = unit_of<kBlock>(values + first);
#pragma GCC unroll 1
      for (int k = first; k < first + kBlock; k += kSubBlock) {
        ActivationCodes& codes = out[k / kSubBlock * stride];
        // Both halves' sums fit in one lane.
        Ints sums{};
#pragma GCC unroll 8
        for (int i = 0; i < kSubBlock; i += kLanes) {
          const Ints some = unit > 0 ? rounded(Slabs::load(values + k + i) / unit) : Ints{};
          Isa::store_low_bytes(codes.codes + i, some);
          sums += i < kSubBlock / 2 ? some : some * 0x10000;
        }
        const int both = sum_of_lanes(sums, std::make_integer_sequence<int, kLanes / 2>{});
        const int high = (both + 0x8000) >> 16;
        const int low = both - high * 0x10000;
        codes.starts[0] = -zero * (pieces == 2 ? low : low + high);
        codes.starts[1] = -zero * high;
        codes.sum = static_cast<float>(low + high);
        codes.unit = unit;
      }
    }
  }

 private:
  template <int kBlock>
  [[gnu::always_inline]] static float unit_of(const float* values) {
    Ints greatest{};
    for (int i = 0; i < kBlock; i += kLanes) {
      const Ints magnitudes = Slabs::template load<Ints>(values + i) & INT32_MAX;
      greatest = magnitudes > greatest ? magnitudes : greatest;
    }
    const auto bits = static_cast<std::uint32_t>(SimdLanes<Isa, float>::greatest_lane(greatest));
    return __builtin_bit_cast(float, bits < arith::kF32Infinity ? bits : arith::kF32Nan) / 127;
  }

  // A quotient is below 256, so adding this leaves its nearest integer in the lowest bits.
  [[gnu::always_inline]] static Ints rounded(Floats quotients) {
    constexpr float kShift = 0x1.8p23F;
    Ints codes = reinterpret_cast<Ints>(quotients + kShift) - __builtin_bit_cast(std::int32_t, kShift);
    codes = codes > 127 ? Ints{} + 127 : codes;
    return codes < -127 ? Ints{} - 127 : codes;
  }

  template <int... kLane>
  [[gnu::always_inline]] static int sum_of_lanes(auto vector, std::integer_sequence<int, kLane...> /*half*/) {
    constexpr int kHalf = sizeof...(kLane);
    if constexpr (kHalf == 1) {
      return vector[0] + vector[1];
    } else {
      return sum_of_lanes(__builtin_shufflevector(vector, vector, kLane...) +
                              __builtin_shufflevector(vector, vector, (kHalf + kLane)...),
                          std::make_integer_sequence<int, kHalf / 2>{});
    }
  }
};

}  // namespace repro::cpu
