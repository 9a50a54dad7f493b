// One operand's way from global memory to mma.sync's registers, for 16-bit elements at any strides and
// alignment.
#pragma once

#include "kernels/gemm/cuda/common/tiles.hpp"
#include "kernels/gemm/cuda/portable/operand_lines.cuh"
#include "kernels/ptx/copy.cuh"
#include "kernels/ptx/mma.cuh"

namespace repro::cuda {

// A stage keeps the lines as they lie in memory, each padded by one piece so that ldmatrix meets no bank
// twice.
template <int kRows, int kDepth, int kThreads>
class TensorStage : public StageHooks {
 public:
  static constexpr int kElementBytes = 2;
  static constexpr int kPiece = kPieceBytes / kElementBytes;  // that a thread moves at once

  __device__ __forceinline__ TensorStage(const OperandLines& lines, std::uint32_t product,
                                         std::int64_t first_row, std::int64_t row_end)
      : lines_(lines),
        k_major_(lines.k_major),
        tile_(static_cast<const Element*>(lines.matrix_of(product)) + first_row * lines.operand.row_stride),
        aligned_(lines.is_aligned_at(tile_)),
        rows_(static_cast<int>(min(row_end - first_row, std::int64_t{kRows}))),
        pitch_bytes_(kElementBytes * (kPiece + (k_major_ ? kDepth : kRows))),
        line_(static_cast<int>(k_major_ ? threadIdx.x / (kDepth / kPiece) : threadIdx.x / (kRows / kPiece))),
        element_(static_cast<int>(threadIdx.x * kPiece % (k_major_ ? kDepth : kRows))),
        line_step_(kThreads * kPiece / (k_major_ ? kDepth : kRows)) {}

  // Starts to fetch k to `end_k`, or kDepth of them; zeros fill the rest. Aligned lines go straight to
  // `stage`. Others go to registers, and `finish_fetch` stores them after the products in between have hidden
  // the wait.
  __device__ __forceinline__ void start_fetch(std::byte* stage, std::int64_t k, std::int64_t end_k) {
    const auto depth = static_cast<int>(min(end_k - k, std::int64_t{kDepth}));
    const int lines = k_major_ ? rows_ : depth;
    const int elements = max(0, min((k_major_ ? depth : rows_) - element_, kPiece));
    const Element* source = tile_ + (line_ + (k_major_ ? 0 : k)) * lines_.line_stride +
                            (element_ + (k_major_ ? k : 0)) * lines_.element_stride;
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece, source += line_step_ * lines_.line_stride) {
      const int count = line_ + piece * line_step_ < lines ? elements : 0;
      if (aligned_) {
        ptx::copy_async_filled(ptx::shared_address(target(stage, piece)), count > 0 ? source : tile_,
                               kElementBytes * count);
        continue;
      }
#pragma unroll
      for (int i = 0; i < kHeld; ++i) held_[piece][i] = i < count ? source[i * lines_.element_stride] : 0;
    }
  }

  __device__ __forceinline__ void finish_fetch(std::byte* stage) const {
    if (aligned_) return;
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const auto pair = [&](int i) { return held_[piece][i] | held_[piece][i + 1] << 16; };
      *reinterpret_cast<uint4*>(target(stage, piece)) = {pair(0), pair(2), pair(4), pair(6)};
    }
  }

  // 16 rows by 32 bytes of k, as four matrices of 8 rows: the upper rows and then the lower, of the low k and
  // then the high.
  __device__ __forceinline__ void read(std::uint32_t (&pairs)[4], const std::byte* stage, int row,
                                       int k) const {
    const int lane = static_cast<int>(threadIdx.x % 32);
    row += lane / 8 % 2 * 8;
    k += lane / 16 * kPiece;
    const int offset =
        ((k_major_ ? row : k) + lane % 8) * pitch_bytes_ + kElementBytes * (k_major_ ? k : row);
    ptx::load_matrices(pairs, ptx::shared_address(stage) + offset, !k_major_);
  }

 private:
  using Element = std::uint16_t;
  static constexpr int kHeld = kPieceBytes / 2;
  static constexpr int kPieces = kRows * kDepth / kPiece / kThreads;
  static_assert(kPieces * kThreads * kPiece == kRows * kDepth);

  [[nodiscard]] __device__ __forceinline__ std::byte* target(std::byte* stage, int piece) const {
    return stage + (line_ + piece * line_step_) * pitch_bytes_ + kElementBytes * element_;
  }

  const OperandLines& lines_;
  bool k_major_;
  const Element* tile_;
  bool aligned_;
  int rows_;
  int pitch_bytes_;
  int line_;  // of this thread's first piece
  int element_;
  int line_step_;
  std::uint32_t held_[kPieces][kHeld] = {};
};

}  // namespace repro::cuda
