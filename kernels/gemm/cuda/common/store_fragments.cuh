// Stores a warp's sums to an output of any type, strides and alignment.
//
// wgmma and mma.sync leave them alike: of each 16 x 8 piece of a fragment, lane l holds columns 2 (l % 4) and
// the next, of row l / 4 and then of row l / 4 + 8.
#pragma once

#include "kernels/gemm/cuda/common/tiles.hpp"
#include "kernels/gemm/problem.hpp"
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/store.cuh"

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
  std::int64_t col_end;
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

// A lane's own elements of one fragment, in a matrix that starts at the first of them.
struct FragmentWalk {
  int wanted_bits = 0;

  static __device__ __forceinline__ int row_of(int i) { return i % 4 / 2 * 8; }
  static __device__ __forceinline__ int col_of(int i) { return i / 4 * 8 + i % 2; }
  [[nodiscard]] __device__ __forceinline__ bool wanted(int i) const { return (wanted_bits >> i & 1) != 0; }
  [[nodiscard]] __device__ __forceinline__ std::int64_t index(const auto& matrix, int i) const {
    return matrix.index(row_of(i), col_of(i));
  }
};

// A warp holds a value for each column: lane l has those of columns l, l + 32 and so on. This calls
// `visit(sum, row, value)` for each of the lane's sums. Its rows count from 0, two for each fragment.
template <int kBlocks, int kWidth>
__device__ __forceinline__ void visit_with_columns(float (&sums)[kBlocks * kWidth / 2], const float* values,
                                                   const auto& visit) {
  const int lane = static_cast<int>(threadIdx.x % 32);
#pragma unroll
  for (int i = 0; i < kWidth / 4; ++i) {
    const float value = __shfl_sync(~0U, values[i / 8], i / 2 % 4 * 8 + lane % 4 * 2 + i % 2);
#pragma unroll
    for (int row = 0; row < 2 * kBlocks; ++row) {
      visit(sums[row / 2 * kWidth / 2 + i / 2 * 4 + row % 2 * 2 + i % 2], row, value);
    }
  }
}

// All loads are issued before any is used.
template <Family kFamily, class Real, int kCount>
__device__ __forceinline__ void load_along(Real (&values)[kCount], const auto& matrix, const auto& walk) {
  if (kFamily == Family::f64 || matrix.dtype == DType::f32) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values[i] = walk.wanted(i) ? static_cast<const Real*>(matrix.data)[walk.index(matrix, i)] : 0;
    }
    return;
  }
  if (element_bytes(kFamily) == 1 && (arith::is_fp8(matrix.dtype) || arith::is_integer(matrix.dtype))) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const auto* bytes = static_cast<const std::uint8_t*>(matrix.data);
      values[i] = arith::widen_byte(walk.wanted(i) ? bytes[walk.index(matrix, i)] : 0, matrix.dtype);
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

// `Output::finish` for several sums at once. Those for an integer c hold its bits.
template <Family kFamily, class Real, int kCount>
__device__ __forceinline__ void finish_along(const Real (&sums)[kCount], const Output& out,
                                             const auto& walk) {
  const arith::Epilogue<Real>& epilogue = out.epilogue_in<Real>();
  Real values[kCount];
  if (epilogue.reads_c() || epilogue.has_bias) {
    Real old[kCount] = {};
    Real bias[kCount] = {};
    if (epilogue.reads_c()) load_along<kFamily == Family::f64 ? kFamily : Family::f32>(old, out.c, walk);
    if (epilogue.has_bias) load_along<kFamily>(bias, out.bias, walk);
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = epilogue(sums[i], old[i], bias[i]);
  } else {
    const bool raw = kFamily == Family::int8 && arith::is_integer(out.c.dtype);
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      values[i] = raw ? sums[i] : arith::Epilogue<Real>{epilogue.alpha}(sums[i], 0, 0);
  }

  if (kFamily == Family::int8 && out.c.dtype == DType::i8) {
    auto* c = static_cast<std::uint8_t*>(out.c.data);
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      ptx::store_if(walk.wanted(i), c + walk.index(out.c, i), __float_as_uint(static_cast<float>(values[i])));
  } else if (kFamily == Family::f64 || !arith::is_half(out.c.dtype)) {
    auto* c = static_cast<Real*>(out.c.data);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kFamily == Family::f64) values[i] = arith::with_plain_nan(values[i]);
      ptx::store_if(walk.wanted(i), c + walk.index(out.c, i), values[i]);
    }
  } else {
    auto* c = static_cast<std::uint16_t*>(out.c.data);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      ptx::store_if(walk.wanted(i), c + walk.index(out.c, i),
                    arith::narrow(static_cast<float>(values[i]), out.c.dtype));
    }
  }
}

inline constexpr int kStagedColumns = 32;
static_assert(kFragmentRows * kStagedColumns == kStagedSums);

// Swizzled so that a warp meets no bank twice, along rows or down columns. The index of (r1 ^ r2, c1 ^ c2) is
// the exclusive or of those of (r1, c1) and (r2, c2).
__device__ __forceinline__ int staged_index(int row, int col) {
  return row * kStagedColumns + (col ^ ((row & 3) * 8 + (row >> 2) * 2));
}

// Stages the lane's sums of one chunk: the chunks count along each fragment in turn. `pair_at(row, col)` is
// the place of the pair that lies so far from the lane's first.
template <int kWidth, class Real, int kCount>
__device__ __forceinline__ void stage_chunk(const Real (&sums)[kCount], int chunk, const auto& pair_at) {
  using Pair = std::conditional_t<sizeof(Real) == sizeof(double), double2, float2>;
  constexpr int kChunksAcross = arith::ceil_div(kWidth, kStagedColumns);
#pragma unroll
  for (int i = 0; i < kCount; i += 2) {
    const int col = FragmentWalk::col_of(i % (kWidth / 2));
    if (i / (kWidth / 2) * kChunksAcross + col / kStagedColumns != chunk) continue;
    *reinterpret_cast<Pair*>(pair_at(FragmentWalk::row_of(i), col % kStagedColumns)) = {sums[i], sums[i + 1]};
  }
}

// Finishes these rows and columns of the staged sums. Neighbouring lanes take neighbouring elements of c.
template <Family kFamily>
__device__ __forceinline__ void finish_staged(const RealOf<kFamily>* staging, const Output& out,
                                              std::int64_t row, std::int64_t col, Span rows, Span cols) {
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
    RealOf<kFamily> sums[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) sums[i] = staging[first ^ step(i)];
    finish_along<kFamily>(sums, out, walk);
    walk.row += kBatch * walk.row_step;
    walk.col += kBatch * walk.col_step;
    walk.steps = walk.steps.minus(kBatch);
  }
}

// Those of a place that are the tile's own, from the first fragment's corner.
__device__ __forceinline__ Span own_rows_of(const FragmentPlace& place) {
  return {static_cast<int>(place.row_begin - place.row),
          static_cast<int>(min(place.row_end - place.row, std::int64_t{1 << 16}))};
}

__device__ __forceinline__ Span own_cols_of(const FragmentPlace& place, int width) {
  return {static_cast<int>(place.col_begin - place.col),
          static_cast<int>(min(place.col_end - place.col, std::int64_t{width}))};
}

// Stores one narrow fragment straight from the registers. A kernel can set it up before the sums are ready.
template <Family kFamily, int kWidth>
class DirectStore {
 public:
  __device__ __forceinline__ DirectStore(const Output& out, const FragmentPlace& place) : out_(out) {
    const int row = static_cast<int>(threadIdx.x % 32) / 4;
    const int col = static_cast<int>(threadIdx.x % 4) * 2;
    const auto move_to_lane = [&](auto& matrix) {
      matrix.data =
          moved_by(matrix.data, matrix.index(place.row + row, place.col + col) * size_of(matrix.dtype));
      ptx::compute_now(matrix.data);
    };
    move_to_lane(out_.c);
    move_to_lane(out_.bias);
    const Span rows = own_rows_of(place).minus(row);
    const Span cols = own_cols_of(place, kWidth).minus(col);
#pragma unroll
    for (int i = 0; i < kWidth / 2; ++i) {
      if (rows.has(FragmentWalk::row_of(i)) && cols.has(FragmentWalk::col_of(i))) walk_.wanted_bits |= 1 << i;
    }
    ptx::compute_now(walk_.wanted_bits);
  }

  __device__ __forceinline__ void operator()(const RealOf<kFamily> (&sums)[kWidth / 2]) const {
    finish_along<kFamily>(sums, out_, walk_);
  }

 private:
  Output out_;
  FragmentWalk walk_;
};

// A few sums go straight from the registers, which is soonest. More pass through `staging`, to fill whole
// sectors.
template <Family kFamily, int kBlocks, int kWidth, class Real>
__device__ __forceinline__ void store_fragments(const Real (&sums)[kBlocks * kWidth / 2], Real* staging,
                                                const Output& out, const FragmentPlace& place) {
  if constexpr (kBlocks == 1 && kWidth <= kMaxDirectWidth) {
    DirectStore<kFamily, kWidth>(out, place)(sums);
  } else {
    const int lane = static_cast<int>(threadIdx.x % 32);
    const Span own_rows = own_rows_of(place);
    const Span own_cols = own_cols_of(place, kWidth);
    constexpr int kChunks = arith::ceil_div(kWidth, kStagedColumns);
    // Not unrolled: one copy of the epilogue serves every chunk.
#pragma unroll 1
    for (int piece = 0; piece < kBlocks * kChunks; ++piece) {
      const int row = piece / kChunks * place.block_rows;
      const int col = piece % kChunks * kStagedColumns;
      const Span rows{own_rows.begin - row, min(own_rows.end - row, kFragmentRows)};
      const Span cols{own_cols.begin - col, min(own_cols.end - col, kStagedColumns)};
      if (rows.end <= 0 || cols.end <= 0) continue;
      stage_chunk<kWidth>(sums, piece, [&](int down, int along) {
        return staging + (staged_index(lane / 4, lane % 4 * 2) ^ staged_index(down, along));
      });
      __syncwarp();
      finish_staged<kFamily>(staging, out, place.row + row, place.col + col, rows, cols);
      __syncwarp();
    }
  }
}

}  // namespace repro::cuda
