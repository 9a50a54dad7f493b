// The cluster that ranks a row, and how its threads join, add up and sort what they find.
#pragma once

#include "kernels/cuda/runs.cuh"
#include "kernels/ptx/cluster.cuh"
#include "kernels/ptx/warp.cuh"
#include "kernels/selection/cuda/launch.hpp"
#include "kernels/selection/sampling_rules.hpp"

namespace repro::cuda {

inline constexpr std::uint64_t kNoItem = ~std::uint64_t{0};

// The first and last of some items. It starts empty.
struct ItemRange {
  std::uint64_t first = kNoItem;
  std::uint64_t last = 0;

  __device__ __forceinline__ void cover(const ItemRange& other) {
    first = other.first < first ? other.first : first;
    last = other.last > last ? other.last : last;
  }
};

// A thread's bucket or item, and the mass of all that come before it, without it and with it.
struct RankStep {
  std::uint64_t name = 0;
  Mass before;
  Mass through;

  [[nodiscard]] __device__ __forceinline__ bool meets(const MassGoal& goal) const {
    return !goal.is_met_by(before) && goal.is_met_by(through);
  }
};

// Shared memory takes no type with a constructor, so this holds plain words.
struct RankTeamMemory {
  std::uint64_t of_warps[2][32];
  std::uint64_t of_block[2];
  std::uint64_t step[5];
  std::uint64_t exchanged[kRankThreads];
};

// All its threads make the same calls, and every block comes to the same results.
class RankTeam {
  static_assert(kRankThreads == 32 * 32, "a lane stands for a warp");

 public:
  __device__ RankTeam(int size, RankTeamMemory& memory)
      : blocks(size), block(static_cast<int>(blockIdx.x) & (size - 1)), memory_(memory) {}

  __device__ __forceinline__ void synchronize() const {
    blocks > 1 ? ptx::synchronize_cluster() : __syncthreads();
  }

  // A block must not end while another may read its memory: `synchronize` first.
  template <class Value>
  [[nodiscard]] __device__ __forceinline__ Value read(const Value& shared, int from) const {
    return blocks > 1 ? ptx::in_block(shared, from) : shared;
  }

  // Over the whole team.
  [[nodiscard]] __device__ __forceinline__ ItemRange join(ItemRange range) const {
    range = join_lanes(range);
    publish_for_warp(range.first, range.last);
    range = join_lanes({memory_.of_warps[0][lane()], memory_.of_warps[1][lane()]});
    if (blocks == 1) return range;
    synchronize();
    if (threadIdx.x == 0) {
      memory_.of_block[0] = range.first;
      memory_.of_block[1] = range.last;
    }
    synchronize();
    const int from = lane() & (blocks - 1);
    return join_lanes({read(memory_.of_block[0], from), read(memory_.of_block[1], from)});
  }

  // Adds up the masses of a block's threads in their order, from `start`. `end` gets the last sum.
  __device__ __forceinline__ RankStep add_up(std::uint64_t name, const Mass& own, const Mass& start,
                                             Mass& end) const {
    const Mass in_warp = add_up_lanes(own);
    publish_for_warp(in_warp.weight, in_warp.count);
    const Mass of_warp{memory_.of_warps[0][lane()], static_cast<std::uint32_t>(memory_.of_warps[1][lane()])};
    const Mass warps = start + add_up_lanes(of_warp);
    end = of_lane(warps, 31);
    const Mass through = of_lane(warps - of_warp, static_cast<int>(threadIdx.x / 32)) + in_warp;
    return {name, through - own, through};
  }

  // The step of the one thread whose step meets the goal.
  [[nodiscard]] __device__ __forceinline__ RankStep meeting(const RankStep& own, const MassGoal& goal) const {
    std::uint64_t* words = memory_.step;
    __syncthreads();
    if (own.meets(goal)) {
      words[0] = own.name;
      words[1] = own.before.weight;
      words[2] = own.before.count;
      words[3] = own.through.weight;
      words[4] = own.through.count;
    }
    __syncthreads();
    return {words[0],
            {words[1], static_cast<std::uint32_t>(words[2])},
            {words[3], static_cast<std::uint32_t>(words[4])}};
  }

  // A bitonic sort of the items of a block's first `count` threads. The others have kNoItem.
  [[nodiscard]] __device__ __forceinline__ std::uint64_t sort(std::uint64_t item, int count) const {
    const auto thread = static_cast<int>(threadIdx.x);
    const bool warp_has_items = thread - lane() < 2 * count;
#pragma unroll 1
    for (int size = 2; size < 2 * count; size *= 2) {
#pragma unroll 1
      for (int distance = size / 2; distance > 0; distance /= 2) {
        std::uint64_t other = kNoItem;
        if (distance >= 32) {
          __syncthreads();
          memory_.exchanged[thread] = item;
          __syncthreads();
          other = memory_.exchanged[thread ^ distance];
        } else if (warp_has_items) {
          other = __shfl_xor_sync(kWholeWarp, item, distance);
        } else {
          break;
        }
        const bool takes_least = ((thread & size) == 0) == ((thread & distance) == 0);
        if ((other < item) == takes_least) item = other;
      }
    }
    return item;
  }

  int blocks;
  int block;

 private:
  __device__ __forceinline__ static int lane() { return static_cast<int>(threadIdx.x % 32); }

  __device__ __forceinline__ static Mass of_lane(const Mass& mass, int from) {
    return {__shfl_sync(kWholeWarp, mass.weight, from), __shfl_sync(kWholeWarp, mass.count, from)};
  }

  __device__ __forceinline__ static Mass add_up_lanes(Mass mass) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      const Mass lower = of_lane(mass, (lane() - distance) & 31);
      if (lane() >= distance) mass = mass + lower;
    }
    return mass;
  }

  __device__ __forceinline__ static std::uint64_t least_of_lanes(std::uint64_t item) {
    const auto key = static_cast<unsigned>(item >> 32);
    const unsigned least = ptx::least_in_warp(key);
    return std::uint64_t{least} << 32 | ptx::least_in_warp(key == least ? static_cast<unsigned>(item) : ~0U);
  }

  __device__ __forceinline__ static ItemRange join_lanes(const ItemRange& range) {
    return {least_of_lanes(range.first), ~least_of_lanes(~range.last)};
  }

  // Takes the last lane's words.
  __device__ __forceinline__ void publish_for_warp(std::uint64_t first, std::uint64_t second) const {
    __syncthreads();
    if (lane() == 31) {
      memory_.of_warps[0][threadIdx.x / 32] = first;
      memory_.of_warps[1][threadIdx.x / 32] = second;
    }
    __syncthreads();
  }

  RankTeamMemory& memory_;
};

}  // namespace repro::cuda
