// Stores a warp's sums to an output of any type, strides and alignment.
//
// wgmma and mma.sync leave them alike: of each 16 x 8 piece of a fragment, lane l holds columns 2 (l % 4) and
// the next, of row l / 4 and then of row l / 4 + 8.
#pragma once

#include "kernels/cuda/ptx/store.cuh"
#include "kernels/cuda/tiles.hpp"
#include "kernels/problem.hpp"

namespace repro::cuda {

// Where the sums of one warp belong: some fragments, one below the other and `block_rows` apart.
struct FragmentPlace {
  std::int64_t row;
  std::int64_t col;
  int block_rows;
  // Sums outside these belong to another tile, or to none.
  std::int64_t row_begin;
  std::int64_t row_end;
  std::int64_t col_begin;
};

struct Span {
  int begin;
  int end;

  [[nodiscard]] __device__ __forceinline__ bool has(int i) const { return begin <= i && i < end; }
  [[nodiscard]] __device__ __forceinline__ Span minus(int offset) const {
    return {begin - offset, end - offset};
  }
};

// A walk names the elements that a lane holds: `index(matrix, i)` of those for which `wanted(i)`.

// Elements at even steps.
struct LineWalk {
  std::int64_t row, col;
  int row_step, col_step;
  Span steps;

  [[nodiscard]] __device__ __forceinline__ bool wanted(int i) const { return steps.has(i); }
  [[nodiscard]] __device__ __forceinline__ std::int64_t index(const auto& matrix, int i) const {
    return matrix.index(row, col) + i * matrix.index(row_step, col_step);
  }
};

// A lane's own elements of one fragment.
struct FragmentWalk {
  std::int64_t row, col;
  Span rows, cols;

  [[nodiscard]] __device__ __forceinline__ bool wanted(int i) const {
    return rows.has(i % 4 / 2 * 8) && cols.has(i / 4 * 8 + i % 2);
  }
  [[nodiscard]] __device__ __forceinline__ std::int64_t index(const auto& matrix, int i) const {
    return matrix.index(row, col) + matrix.index(i % 4 / 2 * 8, i / 4 * 8 + i % 2);
  }
};

// All loads are issued before any is used.
template <int kCount>
__device__ __forceinline__ void load_along(float (&values)[kCount], const auto& matrix, const auto& walk) {
  if (matrix.dtype == DType::f32) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values[i] = walk.wanted(i) ? static_cast<const float*>(matrix.data)[walk.index(matrix, i)] : 0;
    }
    return;
  }
  std::uint16_t bits[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    bits[i] = walk.wanted(i) ? static_cast<const std::uint16_t*>(matrix.data)[walk.index(matrix, i)] : 0;
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = arith::widen(bits[i], matrix.dtype);
}

// `Output::finish` for several sums at once.
template <int kCount>
__device__ __forceinline__ void finish_along(const float (&sums)[kCount], const Output& out,
                                             std::int64_t part_offset, const auto& walk) {
  float values[kCount];
  if (out.epilogue.reads_c() || out.epilogue.has_bias) {
    float old[kCount] = {};
    float bias[kCount] = {};
    if (out.epilogue.reads_c()) load_along(old, out.c, walk);
    if (out.epilogue.has_bias) load_along(bias, out.bias, walk);
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = out.epilogue(sums[i], old[i], bias[i]);
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = arith::Epilogue{out.epilogue.alpha}(sums[i], 0, 0);
  }

  if (out.c.dtype == DType::f32) {
    float* c = static_cast<float*>(out.c.data) + part_offset;
#pragma unroll
    for (int i = 0; i < kCount; ++i) ptx::store_if(walk.wanted(i), c + walk.index(out.c, i), values[i]);
  } else {
    auto* c = static_cast<std::uint16_t*>(out.c.data);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      ptx::store_if(walk.wanted(i), c + walk.index(out.c, i), arith::narrow(values[i], out.c.dtype));
    }
  }
}

inline constexpr int kStagedColumns = 32;
static_assert(kFragmentRows * kStagedColumns * sizeof(float) == kMinStagingBytes);

// Swizzled so that a warp meets no bank twice, along rows or down columns. The index of (r1 ^ r2, c1 ^ c2) is
// the exclusive or of those of (r1, c1) and (r2, c2).
__device__ __forceinline__ int staged_index(int row, int col) {
  return row * kStagedColumns + (col ^ ((row & 3) * 8 + (row >> 2) * 2));
}

// Finishes these rows and columns of the staged sums. Neighbouring lanes take neighbouring elements of c.
__device__ __forceinline__ void finish_staged(const float* staging, const Output& out,
                                              std::int64_t part_offset, std::int64_t row, std::int64_t col,
                                              Span rows, Span cols) {
  constexpr int kBatch = 8;
  const int lane = static_cast<int>(threadIdx.x % 32);
  const bool lanes_go_down = llabs(out.c.row_stride) < llabs(out.c.col_stride);
  const int first_row = lanes_go_down ? lane % 16 : 0;
  const int first_col = lanes_go_down ? lane / 16 : lane;
  LineWalk walk{row + first_row, col + first_col, lanes_go_down ? 0 : 1, lanes_go_down ? 2 : 0, {}};
  if (lanes_go_down && rows.has(first_row)) {
    walk.steps = {(cols.begin + 1 - first_col) >> 1, (cols.end + 1 - first_col) >> 1};
  }
  if (!lanes_go_down && cols.has(first_col)) walk.steps = rows;
  const auto step = [&](int i) { return lanes_go_down ? staged_index(0, 2 * i) : staged_index(i, 0); };
#pragma unroll 1
  for (int first = staged_index(first_row, first_col); walk.steps.end > 0; first ^= step(kBatch)) {
    float sums[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) sums[i] = staging[first ^ step(i)];
    finish_along(sums, out, part_offset, walk);
    walk.row += kBatch * walk.row_step;
    walk.col += kBatch * walk.col_step;
    walk.steps = walk.steps.minus(kBatch);
  }
}

// A few sums go straight from the registers, which is soonest. More pass through `staging`, to fill whole
// sectors.
template <int kBlocks, int kWidth>
__device__ __forceinline__ void store_fragments(const float (&sums)[kBlocks * kWidth / 2], float* staging,
                                                const Output& out, std::int64_t part_offset,
                                                const FragmentPlace& place) {
  const int lane = static_cast<int>(threadIdx.x % 32);
  // From the first fragment's corner.
  const Span own_rows{static_cast<int>(place.row_begin - place.row),
                      static_cast<int>(min(place.row_end - place.row, std::int64_t{1 << 16}))};
  const Span own_cols{static_cast<int>(place.col_begin - place.col),
                      static_cast<int>(min(out.cols - place.col, std::int64_t{kWidth}))};
  if constexpr (kBlocks == 1 && kWidth <= kMaxDirectWidth) {
    const int row = lane / 4;
    const int col = lane % 4 * 2;
    finish_along(sums, out, part_offset,
                 FragmentWalk{place.row + row, place.col + col, own_rows.minus(row), own_cols.minus(col)});
  } else {
    constexpr int kChunks = arith::ceil_div(kWidth, kStagedColumns);
    // Not unrolled: one copy of the epilogue serves every chunk.
#pragma unroll 1
    for (int piece = 0; piece < kBlocks * kChunks; ++piece) {
      const int row = piece / kChunks * place.block_rows;
      const int col = piece % kChunks * kStagedColumns;
      const Span rows{own_rows.begin - row, min(own_rows.end - row, kFragmentRows)};
      const Span cols{own_cols.begin - col, min(own_cols.end - col, kStagedColumns)};
      if (rows.end <= 0 || cols.end <= 0) continue;
#pragma unroll
      for (int i = 0; i < kBlocks * kWidth / 2; i += 2) {
        const int sum_col = i % (kWidth / 2) / 4 * 8;
        if (i / (kWidth / 2) * kChunks + sum_col / kStagedColumns != piece) continue;
        const int index =
            staged_index(lane / 4, lane % 4 * 2) ^ staged_index(i % 4 * 4, sum_col % kStagedColumns);
        *reinterpret_cast<float2*>(staging + index) = make_float2(sums[i], sums[i + 1]);
      }
      __syncwarp();
      finish_staged(staging, out, part_offset, place.row + row, place.col + col, rows, cols);
      __syncwarp();
    }
  }
}

}  // namespace repro::cuda
