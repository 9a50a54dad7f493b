// Reductions of 32-bit integers over a whole warp. Every lane gets the result.
#pragma once

#include <concepts>

namespace repro::ptx {

#if __CUDA_ARCH__ < 800
template <std::integral Word>
__device__ __forceinline__ Word by_shuffles(Word value, const auto& join) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    value = join(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

template <std::integral Word>
__device__ __forceinline__ Word least_in_warp(Word value) {
  return by_shuffles(value, [](Word left, Word right) { return min(left, right); });
}

template <std::integral Word>
__device__ __forceinline__ Word greatest_in_warp(Word value) {
  return by_shuffles(value, [](Word left, Word right) { return max(left, right); });
}

template <std::integral Word>
__device__ __forceinline__ Word sum_in_warp(Word value) {
  return by_shuffles(value, [](Word left, Word right) { return left + right; });
}
#else
template <std::integral Word>
__device__ __forceinline__ Word least_in_warp(Word value) {
  return __reduce_min_sync(~0U, value);
}

template <std::integral Word>
__device__ __forceinline__ Word greatest_in_warp(Word value) {
  return __reduce_max_sync(~0U, value);
}

template <std::integral Word>
__device__ __forceinline__ Word sum_in_warp(Word value) {
  return __reduce_add_sync(~0U, value);
}
#endif

}  // namespace repro::ptx
