// The split tree of one thread's sums, for leaves that a block takes one after another.
#pragma once

#include <cstddef>

#include "kernels/arith/split_tree.hpp"

namespace repro::cuda {

// The lowest levels are used most, and stay in registers.
template <int kSums, int kRegisterLevels, int kThreads>
class LeafTree {
 public:
  __device__ __forceinline__ LeafTree(float4* scratch, int spilled_levels)
      : spill_(scratch + std::size_t{blockIdx.x} * spilled_levels * kLevelVectors + threadIdx.x) {}

  // Takes the sums of leaf `index`. After the last leaf they are the root's.
  __device__ __forceinline__ void add_leaf(float (&sums)[kSums], std::int64_t index, std::int64_t leaves) {
    const arith::TreeStep step = arith::tree_step(index, leaves);
#pragma unroll
    for (int level = 0; level < kRegisterLevels; ++level) {
      if ((step.add_levels >> level & 1) != 0) {
#pragma unroll
        for (int i = 0; i < kSums; ++i) sums[i] = waiting_[level][i] + sums[i];
      } else if ((step.park_level >> level & 1) != 0) {
#pragma unroll
        for (int i = 0; i < kSums; ++i) waiting_[level][i] = sums[i];
      }
    }
    for (std::uint64_t levels = step.add_levels >> kRegisterLevels; levels != 0; levels &= levels - 1) {
      const float4* source = lowest_of(levels);
#pragma unroll
      for (int i = 0; i < kSums; i += 4) {
        const float4 left = __ldcg(source + i / 4 * kThreads);
        sums[i] = left.x + sums[i];
        sums[i + 1] = left.y + sums[i + 1];
        sums[i + 2] = left.z + sums[i + 2];
        sums[i + 3] = left.w + sums[i + 3];
      }
    }
    if (step.park_level >> kRegisterLevels != 0) {
      float4* target = lowest_of(step.park_level >> kRegisterLevels);
#pragma unroll
      for (int i = 0; i < kSums; i += 4) {
        __stcg(target + i / 4 * kThreads, make_float4(sums[i], sums[i + 1], sums[i + 2], sums[i + 3]));
      }
    }
  }

 private:
  static constexpr int kLevelVectors = kSums / 4 * kThreads;

  [[nodiscard]] __device__ __forceinline__ float4* lowest_of(std::uint64_t spilled_levels) const {
    return spill_ + (__ffsll(static_cast<std::int64_t>(spilled_levels)) - 1) * kLevelVectors;
  }

  float4* spill_;
  float waiting_[kRegisterLevels > 0 ? kRegisterLevels : 1][kSums] = {};
};

}  // namespace repro::cuda
