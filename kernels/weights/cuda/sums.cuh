// What becomes of a thread's sums. They are fragments of 16 rows of weights by 8 rows of a. The packing makes
// a thread's two rows neighbours, so sum 4 j + 2 r + i of lane 4 g + q is c(8 j + 2 q + i, 2 g + r).
#pragma once

#include "kernels/ptx/grid.cuh"
#include "kernels/weights/cuda/params.hpp"

namespace repro::cuda {

using WeightsWork = Work<std::uint32_t>;

// The tiles that fall to this block, one after another.
class TileWalk {
 public:
  // To the first, and then to each next one.
  __device__ __forceinline__ void advance(const WeightsParams& params) {
    has_work = params.schedule.find(index_, params.groups, cursor_, work);
    index_ += gridDim.x;
  }

  WeightsWork work{};
  bool has_work = false;

 private:
  std::uint32_t index_ = blockIdx.x;
  GroupCursor cursor_;
};

// How many of the tile's strips the matrix has.
__device__ __forceinline__ int strips_of(const WeightsParams& params, const WeightsWork& work) {
  return min(params.plan.strips(),
             static_cast<int>(params.weights.layout.strips - work.col / weights::kTileRows));
}

// The tree of a thread's runs. It is in local memory, which a call of one run never touches.
template <int kSums>
class LocalTree {
 public:
  // After the last run, the sums are the root's.
  __device__ __forceinline__ void add_run(float (&sums)[kSums], int run, int runs) {
    const arith::TreeStep step = arith::tree_step(run, runs);
#pragma unroll 1
    for (auto levels = static_cast<int>(step.add_levels); levels != 0; levels &= levels - 1) {
      const volatile float* const waiting = waiting_[__ffs(levels) - 1];
#pragma unroll
      for (int i = 0; i < kSums; ++i) sums[i] = waiting[i] + sums[i];
    }
    if (step.park_level != 0) keep(sums, __ffs(static_cast<int>(step.park_level)) - 1);
  }

  // Returns a copy that a loop can index.
  __device__ __forceinline__ const volatile float* keep(const float (&sums)[kSums], int level = 0) {
#pragma unroll
    for (int i = 0; i < kSums; ++i) waiting_[level][i] = sums[i];
    return waiting_[level];
  }

 private:
  static constexpr int kLevels = kept_tree_levels(kSums);

  volatile float waiting_[kLevels][kSums];
};

// Where a warp's first fragment goes. Its strips are `strip_step` columns apart.
struct SumsPlace {
  int row;
  int col;
  int strip_step;
};

template <DType kType, int kWidth>
__device__ __forceinline__ void store_pairs(const float* sums, const Output& out, int row, int row_end,
                                            int col) {
  using Pair = std::conditional_t<kType == DType::f32, float2, std::uint32_t>;
  if (col >= out.cols) return;
  float bias[2] = {};
  if (out.epilogue.has_bias) {
    for (int i = 0; i < 2; ++i)
      bias[i] = arith::load_element(out.bias.data, out.bias.dtype, out.bias.index(0, col + i));
  }
  const std::int64_t step = out.c.row_stride / 2;
  Pair* target = static_cast<Pair*>(out.c.data) + row * step + col / 2;
#pragma unroll
  for (int i = 0; i < kWidth / 4; ++i) {
    if (row + i / 2 * 8 + i % 2 < row_end) {
      const Pair old = out.epilogue.reads_c() ? *target : Pair{};
      const float* const left = sums + i / 2 * 4 + i % 2;
      if constexpr (kType == DType::f32) {
        *target = {out.epilogue(left[0], old.x, bias[0]), out.epilogue(left[2], old.y, bias[1])};
      } else {
        const float low = out.epilogue(left[0], arith::widen(old & 0xFFFF, kType), bias[0]);
        const float high = out.epilogue(left[2], arith::widen(old >> 16, kType), bias[1]);
        *target = kType == DType::bf16 ? ptx::pack_bf16(low, high) : ptx::pack_f16(low, high);
      }
    }
    target += i % 2 == 0 ? step : 7 * step;
  }
}

// `kHalf` is the only 16-bit type that c can have, or f32 if it can have either.
template <int kStrips, int kWidth, DType kHalf = DType::f32>
__device__ __forceinline__ void store_sums(const float (&sums)[kStrips * kWidth / 2],
                                           LocalTree<kStrips * kWidth / 2>& tree, const WeightsParams& params,
                                           const WeightsWork& work, const SumsPlace& place) {
  const Output out = params.out.at(work.product);
  const auto lane = static_cast<int>(threadIdx.x % 32);
  const int row = place.row + lane % 4 * 2;
  const auto row_end = static_cast<int>(work.row_end);
  const int col = place.col + lane / 4 * 2;
  if (params.stores_pairs) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const float* const of_strip = sums + strip * kWidth / 2;
      const int at = col + strip * place.strip_step;
      if (kHalf != DType::f16 && out.c.dtype == DType::bf16) {
        store_pairs<DType::bf16, kWidth>(of_strip, out, row, row_end, at);
      } else if (kHalf != DType::bf16 && out.c.dtype == DType::f16) {
        store_pairs<DType::f16, kWidth>(of_strip, out, row, row_end, at);
      } else {
        store_pairs<DType::f32, kWidth>(of_strip, out, row, row_end, at);
      }
    }
    return;
  }
  const volatile float* const kept = tree.keep(sums);
#pragma unroll 1
  for (int i = 0; i < kStrips * kWidth / 2; ++i) {
    const int its_row = row + i % (kWidth / 2) / 4 * 8 + i % 2;
    const int its_col = col + i / (kWidth / 2) * place.strip_step + i % 4 / 2;
    if (its_row < row_end && its_col < out.cols) out.finish(its_row, its_col, static_cast<float>(kept[i]));
  }
}

}  // namespace repro::cuda
