// The portable kernel's steps for 8-bit floats, which it widens to f16. Each stage is one part: it starts
// from +0 in the tensor cores, and joins the total in f32.
#pragma once

#include "kernels/gemm/cuda/common/fragment_scales.cuh"
#include "kernels/gemm/cuda/portable/aligned_chains.cuh"
#include "kernels/ptx/special.cuh"

namespace repro::cuda {

template <PortableTile kTile>
class WidenedParts {
 public:
  static_assert(kTile.depth == arith::kPartDepth);

  __device__ __forceinline__ WidenedParts(float* totals, const OperandLines& a, const OperandLines& b,
                                          std::uint32_t product, const FragmentPlace& place,
                                          bool has_block_scales, std::int64_t first_k)
      : totals_(totals),
        a_(a),
        b_(b),
        product_(product),
        place_(place),
        has_block_scales_(has_block_scales),
        part_(first_k / arith::kPartDepth) {}

  // A step of bytes is two of f16.
  __device__ __forceinline__ void multiply(const StepFragments<kTile>& bytes) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      StepFragments<kTile> widened;
      widen(bytes.a, half, a_.operand.dtype, widened.a);
      widen(bytes.b, half, b_.operand.dtype, widened.b);
      widened.template multiply_into<DType::f16>(sums_);
    }
  }

  __device__ __forceinline__ void end_stage() {
    if (has_block_scales_) {
      FragmentScales<kTile.row_blocks, kTile.warp_width> scales;
      scales.load(a_.scales_of(product_), b_.scales_of(product_), place_, part_++);
      scales.add_parts(sums_, totals_);
    } else {
#pragma unroll
      for (int i = 0; i < kSums; ++i) totals_[i] += sums_[i];
    }
#pragma unroll
    for (float& sum : sums_) sum = 0;
  }

 private:
  static constexpr int kSums = kTile.row_blocks * kTile.warp_width / 2;

  // Of 16 k, a lane has read four in a row. But Ampere adds the low 8 and then the high 8, so it needs two of
  // each, and trades with the lane that has the other kind.
  template <int kBlocks>
  static __device__ __forceinline__ void widen(const std::uint32_t (&bytes)[kBlocks][4], int half,
                                               DType dtype, std::uint32_t (&pairs)[kBlocks][4]) {
    const std::uint32_t places = threadIdx.x % 4 < 2 ? 0x5410 : 0x3276;
#pragma unroll
    for (int i = 0; i < 2 * kBlocks; ++i) {
      const std::uint32_t own = bytes[i / 2][2 * half + i % 2];
      const std::uint32_t four = __byte_perm(own, __shfl_xor_sync(~0U, own, 2), places);
      pairs[i / 2][i % 2] = widened_pair(static_cast<std::uint16_t>(four), dtype);
      pairs[i / 2][2 + i % 2] = widened_pair(static_cast<std::uint16_t>(four >> 16), dtype);
    }
  }

  static __device__ __forceinline__ std::uint32_t widened_pair(std::uint16_t bytes, DType dtype) {
    return dtype == DType::e5m2 ? __byte_perm(bytes, 0, 0x1404) : ptx::e4m3_pair_to_f16(bytes);
  }

  float* totals_;
  const OperandLines& a_;
  const OperandLines& b_;
  std::uint32_t product_;
  FragmentPlace place_;
  bool has_block_scales_;
  std::int64_t part_;
  float sums_[kSums] = {};
};

}  // namespace repro::cuda
