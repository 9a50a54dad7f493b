// One operand's way from global memory to mma.sync's registers, for any strides and alignment.
#pragma once

#include "kernels/cuda/layout.hpp"
#include "kernels/cuda/ptx/mma.cuh"
#include "kernels/cuda/tiles.hpp"

namespace repro::cuda {

// An operand as lines in memory: its rows if k is the nearer stride, else its columns.
struct OperandLines {
  OperandLines() = default;
  explicit OperandLines(const Operand& operand)
      : data(operand.data),
        aligned(layout_of(operand) != Layout::scattered),
        k_major(aligned ? layout_of(operand) == Layout::k_major
                        : llabs(operand.k_stride) <= llabs(operand.row_stride)),
        line_stride(k_major ? operand.row_stride : operand.k_stride),
        element_stride(k_major ? operand.k_stride : operand.row_stride) {}

  const std::uint16_t* data = nullptr;
  bool aligned = false;
  bool k_major = false;
  std::int64_t line_stride = 0;
  std::int64_t element_stride = 0;
};

// A stage keeps the lines as they lie in memory, each padded by one piece so that ldmatrix meets no bank
// twice.
template <int kRows, int kDepth, int kThreads>
class OperandStage {
 public:
  static constexpr int kPiece = kPieceElements;  // that a thread moves at once
  static constexpr int kBytes = padded_bytes(kRows, kDepth);

  __device__ __forceinline__ OperandStage(const OperandLines& lines, std::int64_t first_row,
                                          std::int64_t rows)
      : lines_(lines),
        tile_(lines.data + first_row * (lines.k_major ? lines.line_stride : lines.element_stride)),
        rows_(static_cast<int>(min(rows - first_row, std::int64_t{kRows}))),
        pitch_bytes_(2 * (kPiece + (lines.k_major ? kDepth : kRows))),
        line_(static_cast<int>(lines.k_major ? threadIdx.x / (kDepth / kPiece)
                                             : threadIdx.x / (kRows / kPiece))),
        element_(static_cast<int>(threadIdx.x * kPiece % (lines.k_major ? kDepth : kRows))),
        line_step_(kThreads * kPiece / (lines.k_major ? kDepth : kRows)) {}

  // Starts to fetch k to `end_k`, or kDepth of them; zeros fill the rest. Aligned lines go straight to
  // `stage`. Others go to registers, and `finish_fetch` stores them after the products in between have hidden
  // the wait.
  __device__ __forceinline__ void start_fetch(std::byte* stage, std::int64_t k, std::int64_t end_k) {
    const auto depth = static_cast<int>(min(end_k - k, std::int64_t{kDepth}));
    const int lines = lines_.k_major ? rows_ : depth;
    const int elements = max(0, min((lines_.k_major ? depth : rows_) - element_, kPiece));
    const std::uint16_t* source = tile_ + (line_ + (lines_.k_major ? 0 : k)) * lines_.line_stride +
                                  (element_ + (lines_.k_major ? k : 0)) * lines_.element_stride;
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece, source += line_step_ * lines_.line_stride) {
      const int count = line_ + piece * line_step_ < lines ? elements : 0;
      if (lines_.aligned) {
        ptx::copy_async_16(ptx::shared_address(target(stage, piece)), count > 0 ? source : lines_.data,
                           2 * count);
        continue;
      }
#pragma unroll
      for (int i = 0; i < kPiece; ++i) held_[piece][i] = i < count ? source[i * lines_.element_stride] : 0;
    }
  }

  __device__ __forceinline__ void finish_fetch(std::byte* stage) const {
    if (lines_.aligned) return;
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const auto pair = [&](int i) { return held_[piece][i] | held_[piece][i + 1] << 16; };
      *reinterpret_cast<uint4*>(target(stage, piece)) = {pair(0), pair(2), pair(4), pair(6)};
    }
  }

  // 16 rows by 16 k, as four 8 x 8 matrices: the upper rows and then the lower, of the low k and then the
  // high.
  __device__ __forceinline__ void read(std::uint32_t (&pairs)[4], const std::byte* stage, int row,
                                       int k) const {
    const int lane = static_cast<int>(threadIdx.x % 32);
    row += lane / 8 % 2 * 8;
    k += lane / 16 * 8;
    const int offset =
        ((lines_.k_major ? row : k) + lane % 8) * pitch_bytes_ + 2 * (lines_.k_major ? k : row);
    ptx::load_matrices(pairs, ptx::shared_address(stage) + offset, !lines_.k_major);
  }

 private:
  static constexpr int kPieces = kRows * kDepth / kPiece / kThreads;
  static_assert(kPieces * kThreads * kPiece == kRows * kDepth);

  [[nodiscard]] __device__ __forceinline__ std::byte* target(std::byte* stage, int piece) const {
    return stage + (line_ + piece * line_step_) * pitch_bytes_ + 2 * element_;
  }

  const OperandLines& lines_;
  const std::uint16_t* tile_;
  int rows_;
  int pitch_bytes_;
  int line_;  // of this thread's first piece
  int element_;
  int line_step_;
  std::uint32_t held_[kPieces][kPiece] = {};
};

}  // namespace repro::cuda
