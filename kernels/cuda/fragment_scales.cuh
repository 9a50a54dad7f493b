// From a warp's sums of 8-bit products to what the epilogue takes.
#pragma once

#include "kernels/cuda/store_fragments.cuh"

namespace repro::cuda {

// The scales that apply after the tree. Loading them before the chain hides the wait.
template <int kBlocks, int kWidth>
class FragmentScales {
 public:
  __device__ __forceinline__ void load(const Scales& of_rows, const Scales& of_cols,
                                       const FragmentPlace& place) {
    const int lane = static_cast<int>(threadIdx.x % 32);
#pragma unroll
    for (int i = 0; i < 2 * kBlocks; ++i) {
      rows_[i] =
          of_rows.at(min(place.row + i / 2 * place.block_rows + i % 2 * 8 + lane / 4, place.row_end - 1));
    }
#pragma unroll
    for (int i = 0; i < kColumns; ++i)
      cols_[i] = of_cols.at(min(place.col + 32 * i + lane, place.col_end - 1));
  }

  __device__ __forceinline__ void apply(float (&sums)[kBlocks * kWidth / 2]) const {
    visit_with_columns<kBlocks, kWidth>(sums, cols_, [&](float& sum, int row, float scale) {
      sum = arith::scale_sum(sum, rows_[row], scale);
    });
  }

 private:
  static constexpr int kColumns = arith::ceil_div(kWidth, 32);

  float rows_[2 * kBlocks] = {};
  float cols_[kColumns] = {};
};

// Integer sums are rounded to f32, or keep their bits for an i32 c.
template <class Real, class Sum, int kCount>
__device__ __forceinline__ void to_reals(const Sum (&sums)[kCount], Real (&values)[kCount], DType output) {
  if constexpr (std::is_integral_v<Sum>) {
    if (output == DType::i32) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) values[i] = __int_as_float(sums[i]);
      return;
    }
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = static_cast<Real>(sums[i]);
}

}  // namespace repro::cuda
