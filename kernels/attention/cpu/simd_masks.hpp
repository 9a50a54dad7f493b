// From a row of a mask and of biases to the list of its keys, in SIMD.
#pragma once

#include "kernels/attention/cpu/kernels.hpp"
#include "kernels/cpu/simd_lanes.hpp"

namespace repro::cpu {

// MaskKernels describes the public function.
template <class Isa>
class SimdMasks {
  using Slabs = SimdSlabs<Isa, float>;
  using Lanes = SimdLanes<Isa, float>;
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  static constexpr int kLanes = Slabs::kLanes;

 public:
  static arith::Unmasked list_unmasked(const float* mask, float* biases, int keys, int* list) {
    Ints lanes{};
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
    const auto allowed = [&](int key) {
      return (lanes + key < keys) & (mask == nullptr ? ~Ints{} : Slabs::load(mask + key) != 0);
    };
    const Floats masked = Lanes::splat(-INFINITY);
    Floats most = masked;
    for (int key = 0; biases != nullptr && key < keys; key += kLanes) {
      const Floats values = allowed(key) ? Slabs::load(biases + key) : masked;
      Slabs::store(biases + key, values);
      most = values > most ? values : most;
    }
    const float greatest = biases == nullptr ? 0 : Lanes::greatest_lane(most);
    int count = 0;
    Ints is_biased{};
    for (int key = 0; key < keys; key += kLanes) {
      const Floats values = biases == nullptr ? Floats{} : Slabs::load(biases + key);
      const Ints left = allowed(key) & (values != masked) & ~(values - greatest <= arith::kMaskingBias);
      is_biased |= left & (values != 0);
      if (!Isa::any(~left)) {
        Slabs::store(list + count, lanes + key);
        count += kLanes;
      } else if (Isa::any(left)) {
        for (int lane = 0; lane < kLanes; ++lane) {
          list[count] = key + lane;
          count += left[lane] & 1;
        }
      }
    }
    return {0, 0, count, 0, greatest, Isa::any(is_biased)};
  }

  static constexpr MaskKernels kKernels{list_unmasked};
};

}  // namespace repro::cpu
