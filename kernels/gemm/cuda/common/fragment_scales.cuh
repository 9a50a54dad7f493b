// From a warp's sums of 8-bit products to what the epilogue takes.
#pragma once

#include "kernels/arith/moduli.hpp"
#include "kernels/gemm/cuda/common/store_fragments.cuh"

namespace repro::cuda {

// The scales that apply after the tree, or to one part. Loading them before the chain hides the wait.
template <int kBlocks, int kWidth>
class FragmentScales {
 public:
  __device__ __forceinline__ void load(const Scales& of_rows, const Scales& of_cols,
                                       const FragmentPlace& place, std::int64_t part = 0) {
    const int lane = static_cast<int>(threadIdx.x % 32);
#pragma unroll
    for (int i = 0; i < 2 * kBlocks; ++i) {
      rows_[i] = of_rows.at(
          min(place.row + i / 2 * place.block_rows + i % 2 * 8 + lane / 4, place.row_end - 1), part);
    }
#pragma unroll
    for (int i = 0; i < kColumns; ++i)
      cols_[i] = of_cols.at(min(place.col + 32 * i + lane, place.col_end - 1), part);
  }

  __device__ __forceinline__ void apply(float (&sums)[kBlocks * kWidth / 2]) const {
    visit_with_columns<kBlocks, kWidth>(sums, cols_, [&](float& sum, int row, float scale) {
      sum = arith::scale_sum(sum, rows_[row], scale);
    });
  }

  __device__ __forceinline__ void add_parts(float (&parts)[kBlocks * kWidth / 2], float* totals) const {
    visit_with_columns<kBlocks, kWidth>(parts, cols_, [&](const float& part, int row, float scale) {
      float& total = totals[&part - parts];
      total = arith::add_part(total, part, rows_[row], scale);
    });
  }

 private:
  static constexpr int kColumns = arith::ceil_div(kWidth, 32);

  float rows_[2 * kBlocks] = {};
  float cols_[kColumns] = {};
};

struct SumModuli {
  constexpr SumModuli() {
    for (int i = 0; i < arith::kMaxModuli; ++i)
      all[i] = {static_cast<std::uint32_t>(arith::kModuli[i]), 1, 0};
  }

  arith::Modulus all[arith::kMaxModuli];
};

static __constant__ constexpr SumModuli kSumModuli;

// Integer sums are rounded to f32. For an integer c, the values hold its bits instead.
template <class Real, class Sum, int kCount>
__device__ __forceinline__ void to_reals(const Sum (&sums)[kCount], Real (&values)[kCount], DType output,
                                         const OutputModuli& moduli, std::uint32_t product) {
  if constexpr (std::is_integral_v<Sum>) {
    if (output == DType::i8) {
      const arith::Modulus modulus = kSumModuli.all[moduli.first + product / moduli.products_each];
#pragma unroll
      for (int i = 0; i < kCount; ++i) values[i] = __uint_as_float(modulus.remainder(sums[i]));
      return;
    }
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
