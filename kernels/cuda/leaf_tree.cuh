// The split tree of one warp's sums, for leaves that its block takes one after another.
#pragma once

#include <cstddef>

#include "kernels/arith/split_tree.hpp"

namespace repro::cuda {

// Where the levels above the registers' wait: first in the warp's shared memory, then in its share of the scratch.
struct TreeMemory {
  void* staging;
  int staged_levels;
  void* scratch;
  int spilled_levels;
};

// The lowest levels are used most, and stay in registers.
template <int kSums, int kRegisterLevels, int kWarps>
class LeafTree {
 public:
  __device__ __forceinline__ explicit LeafTree(const TreeMemory& memory) : memory_(memory) {}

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
        const float4 left = source[i / 4 * 32];
        sums[i] = left.x + sums[i];
        sums[i + 1] = left.y + sums[i + 1];
        sums[i + 2] = left.z + sums[i + 2];
        sums[i + 3] = left.w + sums[i + 3];
      }
    }
    if (step.park_level >> kRegisterLevels != 0) {
      float4* target = lowest_of(step.park_level >> kRegisterLevels);
#pragma unroll
      for (int i = 0; i < kSums; i += 4) target[i / 4 * 32] = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
    }
  }

 private:
  static constexpr int kLevelVectors = kSums / 4 * 32;

  // This lane's first vector of a level in memory.
  [[nodiscard]] __device__ __forceinline__ float4* lowest_of(std::uint64_t levels) const {
    const int level = __ffsll(static_cast<std::int64_t>(levels)) - 1;
    const unsigned lane = threadIdx.x % 32;
    if (level < memory_.staged_levels) return static_cast<float4*>(memory_.staging) + level * kLevelVectors + lane;
    const std::size_t warp = blockIdx.x * kWarps + threadIdx.x / 32;
    return static_cast<float4*>(memory_.scratch) +
           (warp * memory_.spilled_levels + level - memory_.staged_levels) * kLevelVectors + lane;
  }

  TreeMemory memory_;
  float waiting_[kRegisterLevels > 0 ? kRegisterLevels : 1][kSums] = {};
};

}  // namespace repro::cuda
