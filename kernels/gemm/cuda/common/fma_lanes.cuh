// How a warp shares out a tile whose products are fused multiply-adds.
#pragma once

#include <cmath>

#include "kernels/cuda/alignment.hpp"

namespace repro::cuda {

// Shared memory serves a warp's vectors in half the time if each lane shares its address with the lane 1 or 2
// away. So lanes hold each other's places in the fragments.
template <class RealType, int kRowBlocks, int kWidth>
struct FmaLanes {
  using Real = RealType;
  static constexpr int kRows = 2 * kRowBlocks;
  static constexpr int kColumns = kWidth / 4;
  static constexpr int kPiece = kPieceBytes / sizeof(Real);

  struct alignas(kPieceBytes) Piece {
    Real values[kPiece];
  };

  static __device__ __forceinline__ int row() { return static_cast<int>(threadIdx.x / 2 % 8); }
  static __device__ __forceinline__ int column_pair() {
    return static_cast<int>(threadIdx.x / 16 % 2 * 2 + threadIdx.x % 2);
  }

  static __device__ __forceinline__ void add_product(Real* sums, int row, int col, Real a, Real b) {
    Real& sum = sums[row / 2 * 2 * kColumns + col / 2 * 4 + row % 2 * 2 + col % 2];
    sum = std::fma(a, b, sum);
  }

  static __device__ __forceinline__ void to_fragments(Real (&sums)[kRows * kColumns]) {
    const int lane = static_cast<int>(threadIdx.x % 32);
#pragma unroll
    for (Real& sum : sums) sum = __shfl_sync(~0U, sum, lane / 2 % 2 * 16 + lane / 4 * 2 + lane % 2);
  }
};

}  // namespace repro::cuda
