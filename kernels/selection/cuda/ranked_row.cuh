// Finds the element of a long row at which a count or a weight is reached, without sorting the row.
//
// One pass counts the elements in buckets. Another gathers the bucket where the goal is met, and only that is
// sorted: it is the *window*, with a thread for each element. A bucket that is too full is counted again in
// finer ones.
#pragma once

#include "kernels/selection/cuda/rank_team.cuh"

namespace repro::cuda {

static_assert(kRankBuckets == kRankThreads, "a thread stands for a bucket");

// Shared memory has no fast addition of 64 bits, so a weight has two words.
struct RankMemory {
  RankTeamMemory team;
  unsigned counts[kRankBuckets];
  unsigned low_weights[kRankBuckets];
  unsigned high_weights[kRankBuckets];
  std::uint64_t gathered[kRankThreads];
  int gathered_count;
};

// All the team's threads make the same calls. Without kWeighs, every weight is 0.
template <bool kWeighs>
class RankedRow {
 public:
  __device__ RankedRow(const StridedMatrix<const void>& x, std::int64_t row, int length, bool descending,
                       const RankTeam& team, RankMemory& memory)
      : x_(x),
        start_(x.index(row, 0)),
        length_(length),
        descending_(descending),
        team_(team),
        memory_(memory) {}

  // The first call. Returns a range from the row's first item that holds the first k, or all if k is 0.
  __device__ __forceinline__ ItemRange find_range(std::int64_t k) {
    ItemRange own;
    for_each([&](float, std::uint64_t item) { own.cover({item, item}); });
    // Each thread's first item is one of the range's, so most of the row falls outside it.
    const int busy_threads = min(arith::ceil_div(length_, kRunLength), kRankThreads * team_.blocks);
    if (k > 0 && k <= busy_threads && own.first != kNoItem) own.last = own.first;
    coarse_ = Buckets::over(team_.join(own));
    return coarse_.range;
  }

  __device__ __forceinline__ Mass survey(const Weighing& weighing) {
    weighing_ = weighing;
    coarse_.by_exponent = kWeighs;
    Mass all;
    coarse_step_ = count(coarse_, {}, all);
    return all;
  }

  __device__ __forceinline__ RankedToken find(const MassGoal& goal) {
    if (!window_.meets(goal)) move_window(goal);
    const RankStep found = team_.meeting(window_step_, goal);
    return {found.name, found.through};
  }

  // The item whose rank is this thread's number, for those below k.
  __device__ __forceinline__ std::uint64_t take_first(int k) {
    const std::uint64_t last = find({static_cast<std::uint64_t>(k), false}).item;
    if (window_.before.count > 0) gather(Buckets::over({0, last}), 0, kRankBuckets - 1, {});
    return window_step_.name;
  }

 private:
  // They part a range of items evenly, or by the sampler's exponents, whose floats crowd less.
  struct Buckets {
    ItemRange range;
    int shift = 0;
    bool by_exponent = false;

    __device__ __forceinline__ static Buckets over(const ItemRange& range) {
      const std::uint64_t excess = (range.last - range.first) / kRankBuckets;
      return {range, 64 - __clzll(static_cast<long long>(excess))};
    }
  };

  template <class Visit>
  __device__ __forceinline__ void for_each(const Visit& visit) const {
    const int first = (team_.block * kRankThreads + static_cast<int>(threadIdx.x)) * kRunLength;
#pragma unroll 1
    for (int col = first; col < length_; col += team_.blocks * kRankThreads * kRunLength) {
      float values[kRunLength];
      load_run(x_.data, x_.dtype, {start_ + col * x_.col_stride, x_.col_stride, length_ - col}, values);
#pragma unroll
      for (int i = 0; i < kRunLength; ++i) {
        if (col + i < length_) visit(values[i], rank_item(values[i], descending_, col + i));
      }
    }
  }

  // Of the elements in buckets `first` to `last`.
  template <class Visit>
  __device__ __forceinline__ void for_each(const Buckets& buckets, int first, int last,
                                           const Visit& visit) const {
    if (kWeighs && buckets.by_exponent) {
      return for_each([&](float value, std::uint64_t item) {
        const int bucket = weighing_.bucket(value);
        if (bucket >= first && bucket <= last && item <= buckets.range.last) visit(value, item, bucket);
      });
    }
    for_each([&](float value, std::uint64_t item) {
      if (item > buckets.range.last || item < buckets.range.first) return;
      const auto bucket = static_cast<int>((item - buckets.range.first) >> buckets.shift);
      if (bucket >= first && bucket <= last) visit(value, item, bucket);
    });
  }

  // Returns the step of this thread's bucket.
  __device__ __forceinline__ RankStep count(const Buckets& buckets, const Mass& start, Mass& end) const {
    const unsigned own = threadIdx.x;
    team_.synchronize();
    memory_.counts[own] = memory_.low_weights[own] = memory_.high_weights[own] = 0;
    __syncthreads();
    for_each(buckets, 0, kRankBuckets - 1, [&](float value, std::uint64_t, int bucket) {
      atomicAdd(&memory_.counts[bucket], 1U);
      if constexpr (kWeighs) {
        const std::uint64_t weight = weighing_.weight(value);
        const auto low = static_cast<unsigned>(weight);
        const unsigned carry = atomicAdd(&memory_.low_weights[bucket], low) + low < low ? 1 : 0;
        const unsigned high = static_cast<unsigned>(weight >> 32) + carry;
        if (high != 0) atomicAdd(&memory_.high_weights[bucket], high);
      }
    });
    team_.synchronize();
    Mass mass;
#pragma unroll
    for (int block = 0; block < kMaxRankBlocks; ++block) {
      if (block >= team_.blocks) continue;
      mass.count += team_.read(memory_.counts[own], block);
      if constexpr (kWeighs) {
        mass.weight += std::uint64_t{team_.read(memory_.high_weights[own], block)} << 32 |
                       team_.read(memory_.low_weights[own], block);
      }
    }
    return team_.add_up(own, mass, start, end);
  }

  // Makes those buckets the window. `start` is the mass before them.
  __device__ __forceinline__ void gather(const Buckets& buckets, int first, int last, const Mass& start) {
    team_.synchronize();
    if (threadIdx.x == 0) memory_.gathered_count = 0;
    __syncthreads();
    for_each(buckets, first, last, [&](float, std::uint64_t item, int) {
      memory_.gathered[atomicAdd(&memory_.gathered_count, 1)] = item;
    });
    team_.synchronize();
    const auto lane = static_cast<int>(threadIdx.x % 32);
    const int count_of_block = lane < team_.blocks ? team_.read(memory_.gathered_count, lane) : 0;
    int total = 0;
    int source = 0;
    int place = 0;
    for (int block = 0; block < team_.blocks; ++block) {
      if (static_cast<int>(threadIdx.x) >= total) {
        source = block;
        place = static_cast<int>(threadIdx.x) - total;
      }
      total += __shfl_sync(kWholeWarp, count_of_block, block);
    }
    const bool has_item = static_cast<int>(threadIdx.x) < total;
    const std::uint64_t item =
        team_.sort(has_item ? team_.read(memory_.gathered[place], source) : kNoItem, total);
    const Mass mass = has_item ? Mass{kWeighs ? weighing_.weight(value_of_item(item)) : 0, 1} : Mass{};
    window_.before = start;
    window_step_ = team_.add_up(item, mass, start, window_.through);
  }

  __device__ __forceinline__ void move_window(const MassGoal& goal) {
    Buckets buckets = coarse_;
    RankStep bucket = team_.meeting(coarse_step_, goal);
    // Later goals are often met among the first elements, so a window takes all of those if it can.
    const bool takes_earlier = bucket.through.count <= kRankThreads;
    while ((bucket.through - bucket.before).count > kRankThreads) {
      const auto number = static_cast<int>(bucket.name);
      ItemRange own;
      for_each(buckets, number, number, [&](float, std::uint64_t item, int) { own.cover({item, item}); });
      buckets = Buckets::over(team_.join(own));
      Mass end;
      bucket = team_.meeting(count(buckets, bucket.before, end), goal);
    }
    const auto last = static_cast<int>(bucket.name);
    gather(buckets, takes_earlier ? 0 : last, last, takes_earlier ? Mass{} : bucket.before);
  }

  const StridedMatrix<const void>& x_;
  std::int64_t start_;
  int length_;
  bool descending_;
  const RankTeam& team_;
  RankMemory& memory_;
  Weighing weighing_;
  Buckets coarse_;
  RankStep coarse_step_;
  RankStep window_;  // as a whole
  RankStep window_step_;
};

}  // namespace repro::cuda
