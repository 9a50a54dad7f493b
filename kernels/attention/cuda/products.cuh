// A warp's two products on any GPU, for 16 rows: by mma.sync for 16-bit tiles, and by fma for the others.
#pragma once

#include "kernels/attention/cuda/softmax.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/ptx/mma.cuh"

namespace repro::cuda {

// Four 8 x 8 matrices from 16 lines and two pieces. The lines change first.
template <int kLines>
__device__ __forceinline__ void load_down(std::uint32_t (&words)[4], LineTile<kLines> tile, int line,
                                          int piece, bool transpose) {
  ptx::load_matrices(words, tile.piece(lane_index() % 16, piece + lane_index() / 16) + line * kChunkBytes,
                     transpose);
}

// The same, but the pieces change first.
template <int kLines>
__device__ __forceinline__ void load_across(std::uint32_t (&words)[4], LineTile<kLines> tile, int line,
                                            int piece, bool transpose) {
  const int lane = lane_index();
  ptx::load_matrices(words, tile.piece(lane % 8 + lane / 16 * 8, piece + lane / 8 % 2) + line * kChunkBytes,
                     transpose);
}

// Continues the dot products of the warp's 16 `rows` with every line of `columns`, through `depth` elements.
template <DType kType, int kRows, int kLines>
__device__ __forceinline__ void add_dot_products(RealOf<kType> (&dots)[kLines / 2], LineTile<kRows> rows,
                                                 LineTile<kLines> columns, int depth) {
  using Real = RealOf<kType>;
  const int first_row = 16 * warp_index();
  if constexpr (arith::is_half(kType)) {
#pragma unroll 2
    for (int piece = 0; piece * 8 < depth; piece += 2) {
      std::uint32_t a[4];
      load_down(a, rows, first_row, piece, false);
#pragma unroll
      for (int line = 0; line < kLines; line += 16) {
        std::uint32_t b[4];
        load_across(b, columns, line, piece, false);
        ptx::mma<kType>(dots + line / 2, a, b[0], b[1]);
        ptx::mma<kType>(dots + line / 2 + 4, a, b[2], b[3]);
      }
    }
  } else {
    constexpr int kElements = kPieceElements<kType>;
    using Piece = Elements<Real, kElements>;
#pragma unroll 1
    for (int piece = 0; piece * kElements < depth; ++piece) {
      const ptx::SharedAddress row = rows.piece(first_row + lane_index() / 4, piece);
      const Piece a[2] = {ptx::shared_at<Piece>(row), ptx::shared_at<Piece>(row + 8 * kChunkBytes)};
#pragma unroll
      for (int i = 0; i < kLines / 2; ++i) {
        const auto b =
            ptx::shared_at<Piece>(columns.piece(2 * quad_lane() + i % 2, piece) + i / 4 * 8 * kChunkBytes);
#pragma unroll
        for (int k = 0; k < kElements; ++k) dots[i] = fma(a[row_of(i)].at[k], b.at[k], dots[i]);
      }
    }
  }
}

// Continues the sums of weight times line, for the columns of the tile's first `chunks`.
template <DType kType, int kCount, int kLines>
__device__ __forceinline__ void add_weighted_lines(RealOf<kType> (&sums)[kCount],
                                                   const Weights<kType, kLines / 2>& weights,
                                                   LineTile<kLines> lines, int chunks) {
  using Real = RealOf<kType>;
  constexpr int kChunkSums = kChunkElements<kType> / 2;
  if constexpr (arith::is_half(kType)) {
#pragma unroll
    for (int chunk = 0; chunk < kCount / kChunkSums; ++chunk) {
      if (chunk >= chunks) break;
#pragma unroll
      for (int line = 0; line < kLines; line += 16) {
        const std::uint32_t a[4] = {weights[line / 4], weights[line / 4 + 1], weights[line / 4 + 2],
                                    weights[line / 4 + 3]};
#pragma unroll
        for (int piece = chunk * kChunkPieces; piece < (chunk + 1) * kChunkPieces; piece += 2) {
          std::uint32_t b[4];
          load_down(b, lines, line, piece, true);
          ptx::mma<kType>(sums + 4 * piece, a, b[0], b[1]);
          ptx::mma<kType>(sums + 4 * piece + 4, a, b[2], b[3]);
        }
      }
    }
  } else {
    using Pair = Elements<Real, 2>;
    Real waiting[kLines / 2];
#pragma unroll
    for (int i = 0; i < kLines / 2; ++i) waiting[i] = weights[i];
#pragma unroll 1
    for (int first = 0; first < kLines; first += 8) {
#pragma unroll 2
      for (int line = 0; line < 8; ++line) {
        const int owner = (lane_index() & ~3) + line / 2;
        const Real weight[2] = {__shfl_sync(kWholeWarp, line % 2 == 0 ? waiting[0] : waiting[1], owner),
                                __shfl_sync(kWholeWarp, line % 2 == 0 ? waiting[2] : waiting[3], owner)};
#pragma unroll
        for (int i = 0; i < kCount; i += 4) {
          if (i % kChunkSums == 0 && i / kChunkSums >= chunks) break;
          const int byte = (column_of(i) + 2 * quad_lane()) * size_of(kType);
          const auto pair =
              ptx::shared_at<Pair>(lines.piece(first + line, byte / kPieceBytes) + byte % kPieceBytes);
#pragma unroll
          for (int j = 0; j < 4; ++j) sums[i + j] = fma(weight[row_of(j)], pair.at[j % 2], sums[i + j]);
        }
      }
#pragma unroll
      for (int i = 4; i < kLines / 2; ++i) waiting[i - 4] = waiting[i];
    }
  }
}

}  // namespace repro::cuda
