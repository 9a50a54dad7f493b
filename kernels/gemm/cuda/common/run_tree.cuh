// The split tree of one warp's sums, for runs that its block takes one after another.
#pragma once

#include <cstddef>

#include "kernels/arith/split_tree.hpp"
#include "kernels/ptx/float.cuh"

namespace repro::cuda {

// Where the levels above the registers' wait: first in the warp's shared memory, then in its share of the
// scratch.
struct TreeMemory {
  void* staging;
  int staged_levels;
  void* scratch;
  int spilled_levels;
};

// The lowest levels are used most, and stay in registers.
template <class Real, int kSums, int kRegisterLevels, int kWarps>
class RunTree {
 public:
  __device__ __forceinline__ explicit RunTree(const TreeMemory& memory) : memory_(memory) {}

  // Takes the sums of run `index`. After the last run they are the root's.
  __device__ __forceinline__ void add_run(Real (&sums)[kSums], std::int64_t index, std::int64_t runs) {
    const arith::TreeStep step = arith::tree_step(index, runs);
    const auto park = static_cast<std::uint32_t>(step.park_level);
    const auto add = static_cast<std::uint32_t>(step.add_levels);
    if (kRegisterLevels > 0 && park == 1) {
#pragma unroll
      for (int i = 0; i < kSums; ++i) waiting_[0][i] = ptx::pinned_add(Real{0}, sums[i]);
    }
#pragma unroll
    for (int level = 0; level < kRegisterLevels; ++level) {
      const bool parks_above = level + 1 < kRegisterLevels && park == 2U << level;
      if (parks_above) {
#pragma unroll
        for (int i = 0; i < kSums; ++i) {
          waiting_[(level + 1) % kArrays][i] = ptx::pinned_add(waiting_[level][i], sums[i]);
        }
      }
      if (!parks_above && (add >> level & 1) != 0) {
#pragma unroll
        for (int i = 0; i < kSums; ++i) sums[i] = ptx::pinned_add(waiting_[level][i], sums[i]);
      }
    }
    if ((step.add_levels | step.park_level) >> kRegisterLevels == 0) return;
    for (std::uint64_t levels = step.add_levels >> kRegisterLevels; levels != 0; levels &= levels - 1) {
      const Vector* source = lowest_of(levels);
#pragma unroll
      for (int i = 0; i < kSums; i += kVector) {
        const Vector left = source[i / kVector * 32];
#pragma unroll
        for (int j = 0; j < kVector; ++j) sums[i + j] = left.sums[j] + sums[i + j];
      }
    }
    if (step.park_level >> kRegisterLevels != 0) {
      Vector* target = lowest_of(step.park_level >> kRegisterLevels);
#pragma unroll
      for (int i = 0; i < kSums; i += kVector) {
        Vector parked;
#pragma unroll
        for (int j = 0; j < kVector; ++j) parked.sums[j] = sums[i + j];
        target[i / kVector * 32] = parked;
      }
    }
  }

 private:
  static constexpr int kArrays = kRegisterLevels > 0 ? kRegisterLevels : 1;
  static constexpr int kVector = 16 / sizeof(Real);
  static constexpr int kLevelVectors = kSums / kVector * 32;

  struct alignas(16) Vector {
    Real sums[kVector];
  };

  // This lane's first vector of a level in memory.
  [[nodiscard]] __device__ __forceinline__ Vector* lowest_of(std::uint64_t levels) const {
    const int level = __ffsll(static_cast<std::int64_t>(levels)) - 1;
    const unsigned lane = threadIdx.x % 32;
    if (level < memory_.staged_levels) {
      return static_cast<Vector*>(memory_.staging) + level * kLevelVectors + lane;
    }
    const std::size_t warp = blockIdx.x * kWarps + threadIdx.x / 32;
    return static_cast<Vector*>(memory_.scratch) +
           (warp * memory_.spilled_levels + level - memory_.staged_levels) * kLevelVectors + lane;
  }

  TreeMemory memory_;
  Real waiting_[kArrays][kSums] = {};
};

}  // namespace repro::cuda
