// Adds a warp's sums to an output that `takes_piece_stores`, 16 bytes of a row at a time.
#pragma once

#include "kernels/gemm/cuda/common/layout.hpp"
#include "kernels/gemm/cuda/common/store_fragments.cuh"
#include "kernels/ptx/words.cuh"

namespace repro::cuda {

// The sums pass through the staging in chunks of 16 x 32, of which a lane takes the same piece of some rows.
// kBytes is the size of c's elements.
template <int kBytes, int kBlocks, int kWidth>
class PieceStore {
 public:
  __device__ __forceinline__ PieceStore(const Output& out, const FragmentPlace& place, float* staging)
      : out_(out),
        staging_(staging),
        block_rows_(place.block_rows),
        lane_(ptx::fresh_thread_index() % 32),
        row_(static_cast<int>(lane_ / kRowLanes)),
        col_(static_cast<int>(lane_ % kRowLanes) * kLength),
        rows_(own_rows_of(place).minus(row_)),
        cols_(own_cols_of(place, kWidth).minus(col_)),
        first_(moved_by(out.c.data, ((place.row + row_) * out.c.row_stride + place.col + col_) * kBytes)) {}

  __device__ __forceinline__ void operator()(const float (&sums)[kBlocks * kWidth / 2]) const {
    // The old values of this many chunks are on their way at once.
    constexpr int kAhead = 4 / kBytes;
    Share shares[kAhead] = {};
#pragma unroll
    for (int slot = 0; slot < kAhead; ++slot) load(slot, shares[slot]);
#pragma unroll 1
    for (int first = 0; first < kChunks; first += kAhead) {
#pragma unroll
      for (int slot = 0; slot < kAhead; ++slot) {
        // Given an equality, the compiler would index the sums, and so move them to local memory.
#pragma unroll
        for (int chunk = slot; chunk < kChunks; chunk += kAhead) {
          if ((1 << chunk & 1 << (first + slot)) != 0) stage(sums, chunk);
        }
        __syncwarp();
        if constexpr (kBytes == 4) {
          finish<DType::f32>(shares[slot]);
        } else {
          out_.c.dtype == DType::bf16 ? finish<DType::bf16>(shares[slot]) : finish<DType::f16>(shares[slot]);
        }
        load(first + kAhead + slot, shares[slot]);
        __syncwarp();
      }
    }
  }

 private:
  static constexpr int kLength = kPieceBytes / kBytes;
  static constexpr int kWords = kPieceBytes / 4;
  static constexpr int kRowLanes = kStagedColumns / kLength;
  static constexpr int kRowStep = 32 / kRowLanes;
  static constexpr int kPieces = kFragmentRows / kRowStep;
  static constexpr int kChunksAcross = arith::ceil_div(kWidth, kStagedColumns);
  static constexpr int kChunks = kBlocks * kChunksAcross;

  // This lane's pieces of one chunk.
  struct Share {
    void* first;
    int wanted_bits;
    std::uint32_t old[kPieces][kWords];
  };

  // Swizzled so that a warp meets no bank twice, with the fragments' pairs or with the pieces.
  [[nodiscard]] __device__ __forceinline__ float* staged(unsigned row, unsigned col) const {
    return staging_ + row * kStagedColumns + (col ^ (row % 4 * 8 + row % 2 * 4));
  }

  [[nodiscard]] __device__ __forceinline__ void* address(const Share& share, int piece) const {
    return moved_by(share.first, out_.c.row_stride * piece * kRowStep * kBytes);
  }

  __device__ __forceinline__ void stage(const float (&sums)[kBlocks * kWidth / 2], int chunk) const {
    stage_chunk<kWidth>(sums, chunk, [&](int down, int along) {
      return staged(lane_ / 4, lane_ % 4 * 2 + along) + down * kStagedColumns;
    });
  }

  __device__ __forceinline__ void load(int chunk, Share& share) const {
    const int block = kBlocks > 1 && chunk >= kChunksAcross ? 1 : 0;
    static_assert(kBlocks <= 2);
    const int row = block * block_rows_;
    const int col = (chunk - block * kChunksAcross) * kStagedColumns;
    share.first = moved_by(first_, (row * out_.c.row_stride + col) * kBytes);
    share.wanted_bits = 0;
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const int bit = cols_.has(col) && rows_.has(row + piece * kRowStep) ? 1 << piece : 0;
      share.wanted_bits |= bit;
      // Where two tiles share a line, fetching it by halves costs up to a third more time.
      ptx::load_with_line_if(bit, address(share, piece), share.old[piece]);
    }
  }

  template <DType kOutput>
  __device__ __forceinline__ void finish(const Share& share) const {
    const arith::Epilogue<float> epilogue{out_.epilogue.alpha, out_.epilogue.beta};
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      alignas(float4) float sums[kLength];
#pragma unroll
      for (int i = 0; i < kLength; i += 4) {
        *reinterpret_cast<float4*>(sums + i) =
            *reinterpret_cast<const float4*>(staged(row_, col_ + i) + piece * kRowStep * kStagedColumns);
      }
      std::uint32_t words[kWords];
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        const std::uint32_t old = share.old[piece][i];
        if constexpr (kOutput == DType::f32) {
          words[i] = __float_as_uint(epilogue(sums[i], __uint_as_float(old), 0));
        } else {
          constexpr auto kPack = kOutput == DType::bf16 ? ptx::pack_bf16 : ptx::pack_f16;
          words[i] = kPack(epilogue(sums[2 * i], arith::widen(old & 0xFFFF, kOutput), 0),
                           epilogue(sums[2 * i + 1], arith::widen(old >> 16, kOutput), 0));
        }
      }
      ptx::store_words_if<kPieceBytes>(share.wanted_bits & 1 << piece, address(share, piece), words);
    }
  }

  const Output& out_;
  float* staging_;
  int block_rows_;
  unsigned lane_;
  int row_;  // of the lane's first piece, within a chunk
  int col_;
  Span rows_;  // that are the tile's own, from there
  Span cols_;
  void* first_;
};

}  // namespace repro::cuda
