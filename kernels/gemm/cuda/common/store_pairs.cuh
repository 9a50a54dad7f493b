// Stores a warp's sums straight from its registers, for the plainest outputs of the accumulator's own type.
// Four lanes' pairs fill whole sectors.
#pragma once

#include "kernels/gemm/cuda/common/store_fragments.cuh"

namespace repro::cuda {

template <class Real>
__device__ __forceinline__ bool takes_pairs(const Output& out, const FragmentPlace& place) {
  const arith::Epilogue<Real>& epilogue = out.epilogue_in<Real>();
  return size_of(out.c.dtype) == sizeof(Real) && !epilogue.reads_c() && !epilogue.has_bias &&
         out.c.col_stride == 1 && (out.c.row_stride | place.col | place.col_end) % 2 == 0 &&
         reinterpret_cast<std::uintptr_t>(out.c.data) % (2 * sizeof(Real)) == 0;
}

// Where tiles overlap, both store the same bits.
template <int kBlocks, int kWidth, class Real>
__device__ __forceinline__ void store_pairs(const Real (&sums)[kBlocks * kWidth / 2], const Output& out,
                                            const FragmentPlace& place) {
  using Pair = std::conditional_t<sizeof(Real) == 8, double2, float2>;
  const auto finish = [scale = arith::Epilogue<Real>{out.epilogue_in<Real>().alpha}](Real sum) {
    return sizeof(Real) == 8 ? static_cast<Real>(arith::with_plain_nan(scale(sum, 0, 0))) : scale(sum, 0, 0);
  };
  const std::int64_t col = place.col + threadIdx.x % 4 * 2;
  const auto cols_left = static_cast<int>(min(place.col_end - col, std::int64_t{kWidth}));
#pragma unroll
  for (int half = 0; half < 2 * kBlocks; ++half) {
    const std::int64_t row = place.row + half / 2 * place.block_rows + half % 2 * 8 + threadIdx.x % 32 / 4;
    if (row >= place.row_end) break;
    Real* line = static_cast<Real*>(out.c.data) + row * out.c.row_stride + col;
#pragma unroll
    for (int i = 0; i < kWidth; i += 8) {
      const Real* pair = sums + (half / 2 * kWidth + i) / 2 + half % 2 * 2;
      if (i < cols_left) *reinterpret_cast<Pair*>(line + i) = {finish(pair[0]), finish(pair[1])};
    }
  }
}

}  // namespace repro::cuda
