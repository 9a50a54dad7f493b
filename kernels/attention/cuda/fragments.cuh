// How a tensor core's results lie in a warp's registers.
//
// Four neighbouring lanes, a quad, share two rows. Of every eight columns, each lane holds two in each row.
#pragma once

#include "kernels/attention/cuda/lines.cuh"

namespace repro::cuda {

__device__ __forceinline__ int quad_lane() { return static_cast<int>(threadIdx.x % 4); }

// By the tree.
template <class Number>
__device__ __forceinline__ Number sum_over_quad(Number value) {
  value += __shfl_xor_sync(kWholeWarp, value, 1);
  return value + __shfl_xor_sync(kWholeWarp, value, 2);
}

__device__ __forceinline__ constexpr int row_of(int element) { return element / 2 % 2; }

// Without the lane's own 2 * quad_lane().
__device__ __forceinline__ constexpr int column_of(int element) { return element / 4 * 8 + element % 2; }

// Calls change(index, first) for every element. It is element first + index, but lies at `index` by then: the
// arrays turn by kBatch at a time, which keeps them in registers with few copies of the code.
template <int kBatch = 8, int kCount, class Change, class... Element>
__device__ __forceinline__ void in_turns(const Change& change, Element (&... arrays)[kCount]) {
  const auto turn = [](auto& array) {
    std::remove_reference_t<decltype(array[0])> front[kBatch];
#pragma unroll
    for (int i = 0; i < kCount + kBatch; ++i) {
      if (i < kBatch) {
        front[i] = array[i];
      } else {
        array[i - kBatch] = i < kCount ? array[i % kCount] : front[i % kBatch];
      }
    }
  };
#pragma unroll 1
  for (int first = 0; first < kCount; first += kBatch) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) change(i, first);
    (turn(arrays), ...);
  }
}

// The same for a fragment. Its second argument is the element's column.
template <int kBatch = 8, class Change, class... Array>
__device__ __forceinline__ void for_each_element(const Change& change, Array&... arrays) {
  in_turns<kBatch>([&](int i, int first) { change(i, 2 * first + column_of(i) + 2 * quad_lane()); },
                   arrays...);
}

}  // namespace repro::cuda
