// Stores a warp's sums to an output of any type, strides and alignment.
//
// wgmma and mma.sync leave them alike: of each 16 x 8 piece of a fragment, lane l holds columns 2 (l % 4) and the
// next, of row l / 4 and then of row l / 4 + 8.
#pragma once

#include "kernels/cuda/tiles.hpp"
#include "kernels/problem.hpp"

namespace repro::cuda {

// The sums of one warp: kBlocks fragments, one below the other and `block_rows` apart.
struct FragmentPlace {
  std::int64_t row;
  std::int64_t col;
  std::int64_t row_end;  // rows from here on belong to another tile, or to none
  int block_rows;
};

inline constexpr int kStagedColumns = 32;
static_assert(kFragmentRows * kStagedColumns * sizeof(float) == kMinStagingBytes);

// Swizzled so that a warp meets no bank twice, along rows or down columns.
__device__ __forceinline__ int staged_index(int row, int col) {
  return row * kStagedColumns + (col ^ ((row % 4) * 8 + (row / 4) * 2));
}

// A lane's way through staged sums: `count` of them, each `rows` down and `cols` across from the last.
struct LaneWalk {
  int row, col, rows, cols, count;
};

// Loads come in batches, since none can pass a store to c.
template <int kBatch>
__device__ __forceinline__ void load_batch(float (&values)[kBatch], const void* data, DType dtype,
                                           std::int64_t index, std::int64_t step, int count) {
#pragma unroll
  for (int i = 0; i < kBatch; ++i) {
    if (i < count) values[i] = arith::load_element(data, dtype, index + i * step);
  }
}

template <DType kOutput, int kBatch>
__device__ __forceinline__ void store_batch(const float (&values)[kBatch], void* data, std::int64_t index,
                                            std::int64_t step, int count) {
#pragma unroll
  for (int i = 0; i < kBatch; ++i) {
    if (i < count) arith::store_element(data, kOutput, index + i * step, values[i]);
  }
}

template <int kBatch>
__device__ __forceinline__ void store_staged(const float* staging, const Output& out, std::int64_t part_offset,
                                             std::int64_t row, std::int64_t col, const LaneWalk& walk) {
  const std::int64_t c_step = out.c.index(walk.rows, walk.cols);
  std::int64_t c_index = part_offset + out.c.index(row + walk.row, col + walk.col);
#pragma unroll 1
  for (int done = 0; done < walk.count; done += kBatch, c_index += kBatch * c_step) {
    const int count = walk.count - done;
    const int first_row = walk.row + done * walk.rows;
    const int first_col = walk.col + done * walk.cols;
    float old[kBatch] = {};
    float bias[kBatch] = {};
    if (out.epilogue.reads_c()) load_batch(old, out.c.data, out.c.dtype, c_index, c_step, count);
    if (out.epilogue.has_bias) {
      load_batch(bias, out.bias.data, out.bias.dtype, out.bias.index(row + first_row, col + first_col),
                 out.bias.index(walk.rows, walk.cols), count);
    }
    float values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const float sum = staging[staged_index(first_row + i * walk.rows, first_col + i * walk.cols)];
      values[i] = out.epilogue(sum, old[i], bias[i]);
    }
    if (out.c.dtype == DType::bf16) {
      store_batch<DType::bf16>(values, out.c.data, c_index, c_step, count);
    } else if (out.c.dtype == DType::f16) {
      store_batch<DType::f16>(values, out.c.data, c_index, c_step, count);
    } else {
      store_batch<DType::f32>(values, out.c.data, c_index, c_step, count);
    }
  }
}

// Sums pass through shared memory, so that neighbouring lanes write neighbouring elements of c.
template <int kBlocks, int kWidth>
__device__ __forceinline__ void store_fragments(const float (&sums)[kBlocks * kWidth / 2], float* staging,
                                                const Output& out, std::int64_t part_offset,
                                                const FragmentPlace& place) {
  constexpr int kChunks = arith::ceil_div(kWidth, kStagedColumns);
  const int lane = static_cast<int>(threadIdx.x % 32);
  const bool lanes_go_down = llabs(out.c.row_stride) < llabs(out.c.col_stride);
  // Not unrolled: one copy of the epilogue serves every chunk.
#pragma unroll 1
  for (int piece = 0; piece < kBlocks * kChunks; ++piece) {
    const std::int64_t row = place.row + piece / kChunks * place.block_rows;
    const int offset = piece % kChunks * kStagedColumns;
    const std::int64_t col = place.col + offset;
    const auto rows = static_cast<int>(min(place.row_end - row, std::int64_t{kFragmentRows}));
    const auto cols = static_cast<int>(min(out.cols - col, std::int64_t{min(kWidth - offset, kStagedColumns)}));
    if (rows <= 0 || cols <= 0) continue;

#pragma unroll
    for (int i = 0; i < kBlocks * kWidth / 2; i += 2) {
      const int sum_col = i % (kWidth / 2) / 4 * 8;
      if (i / (kWidth / 2) * kChunks + sum_col / kStagedColumns != piece) continue;
      const int index = staged_index(lane / 4 + i % 4 * 4, sum_col % kStagedColumns + lane % 4 * 2);
      *reinterpret_cast<float2*>(staging + index) = make_float2(sums[i], sums[i + 1]);
    }
    __syncwarp();
    const LaneWalk walk = lanes_go_down
                              ? LaneWalk{lane % 16, lane / 16, 0, 2, lane % 16 < rows ? (cols + 1 - lane / 16) / 2 : 0}
                              : LaneWalk{0, lane, 1, 0, lane < cols ? rows : 0};
    store_staged<(kWidth <= 8 || kBlocks * kWidth > 320 ? 4 : 8)>(staging, out, part_offset, row, col, walk);
    __syncwarp();
  }
}

}  // namespace repro::cuda
