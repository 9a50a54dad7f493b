// One operand's way from global memory to a stage of k-major f32 or f64, for any type, strides and alignment.
#pragma once

#include "kernels/gemm/cuda/common/tiles.hpp"
#include "kernels/gemm/cuda/portable/operand_lines.cuh"
#include "kernels/ptx/copy.cuh"

namespace repro::cuda {

// Rows past the matrix's end are not written: their sums are never stored.
template <Family kFamily, int kRows, int kDepth, int kThreads>
class IeeeStage : public StageHooks {
 public:
  using Real = RealOf<kFamily>;
  static constexpr int kPitchBytes = kDepth * sizeof(Real) + line_padding_bytes(kFamily);

  __device__ __forceinline__ IeeeStage(const OperandLines& lines, std::uint32_t product,
                                       std::int64_t first_row, std::int64_t row_end)
      : lines_(lines),
        tile_(moved_by(lines.matrix_of(product), first_row * lines.operand.row_stride * source_bytes())),
        rows_(static_cast<int>(min(row_end - first_row, std::int64_t{kRows}))),
        by_pieces_(lines.k_major && lines.is_aligned_at(tile_)) {}

  // Starts to fetch k to `end_k`, or kDepth of them; zeros fill the rest.
  __device__ __forceinline__ void start_fetch(std::byte* stage, std::int64_t k, std::int64_t end_k) {
    const auto depth = static_cast<int>(min(end_k - k, std::int64_t{kDepth}));
    const unsigned thread = ptx::fresh_thread_index();
    if (by_pieces_ && depth == kDepth) {
      source_ = moved_by(
          tile_, (first_line(thread) * lines_.line_stride + k + first_element(thread)) * source_bytes());
      target_ = static_cast<int>(ptx::shared_address(piece_in(stage, thread, 0)));
      ptx::compute_now(target_);
      lines_left_ = rows_ - first_line(thread);
    } else if (kRows <= 32 && depth == kDepth && is_tall()) {
      fetch_tall(stage, thread, k);
    } else if (lines_.k_major || 4 * rows_ <= kRows) {  // Across so few rows, most threads would be idle.
      fetch_elements<kDepth, kRows, true>(stage, thread, k, depth);
    } else {
      fetch_elements<kRows, kDepth, false>(stage, thread, k, depth);
    }
  }

  // Whole pieces are spread among the products. All at once, they would hold up the reads that feed those.
  template <int kSteps>
  __device__ __forceinline__ void continue_fetch(int step) {
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      if (piece * kSteps / kPieces != step) continue;
      const bool wanted = piece * kLineStep < lines_left_;
      const int target = target_ + piece * kLineStep * kPitchBytes;
      ptx::copy_async_if<kPieceBytes>(wanted && !is_narrow(), target, source_);
      if (kFamily == Family::f32) ptx::copy_async_if<kPieceBytes / 2>(wanted && is_narrow(), target, source_);
      source_ = moved_by(source_, lines_.line_stride * kLineStep * source_bytes());
    }
  }

  __device__ __forceinline__ void stop_fetching() { lines_left_ = kStopped; }
  [[nodiscard]] __device__ __forceinline__ bool can_repeat() const { return lines_left_ != kStopped; }
  __device__ __forceinline__ void repeat_fetch(int to_target) {
    source_ = moved_by(source_, (kDepth - lines_.line_stride * kLineStep * kPieces) * source_bytes());
    target_ += to_target;
  }

  // Pieces of 16-bit elements are widened where they lie.
  __device__ __forceinline__ void complete(std::byte* stage, std::int64_t k, std::int64_t end_k) const {
    if (!by_pieces_ || !is_narrow() || end_k - k < kDepth) return;
    const unsigned thread = ptx::fresh_thread_index();
    uint2 pairs[kPieces] = {};
    const auto for_each_piece = [&](const auto& visit) {
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        if (first_line(thread) + piece * kLineStep < rows_)
          visit(piece_in(stage, thread, piece), pairs[piece]);
      }
    };
    for_each_piece(
        [](const std::byte* piece, uint2& bits) { bits = *reinterpret_cast<const uint2*>(piece); });
    const auto widen_as = [&](DType dtype) {
      for_each_piece([dtype](std::byte* piece, uint2 bits) {
        *reinterpret_cast<float4*>(piece) = {arith::widen(bits.x, dtype), arith::widen(bits.x >> 16, dtype),
                                             arith::widen(bits.y, dtype), arith::widen(bits.y >> 16, dtype)};
      });
    };
    lines_.operand.dtype == DType::bf16 ? widen_as(DType::bf16) : widen_as(DType::f16);
  }

 private:
  static constexpr int kPiece = kPieceBytes / sizeof(Real);
  static constexpr int kLineStep = kThreads * kPiece / kDepth;
  static constexpr int kPieces = arith::ceil_div(kRows, kLineStep);  // for each thread
  static constexpr int kStopped = -kThreads;
  static_assert(kThreads * kPiece % kDepth == 0);

  [[nodiscard]] __device__ __forceinline__ bool is_narrow() const {
    return kFamily == Family::f32 && lines_.operand.dtype != DType::f32;
  }
  [[nodiscard]] __device__ __forceinline__ int source_bytes() const { return is_narrow() ? 2 : sizeof(Real); }

  static __device__ __forceinline__ int first_line(unsigned thread) {
    return static_cast<int>(thread / (kDepth / kPiece));
  }
  static __device__ __forceinline__ int first_element(unsigned thread) {
    return static_cast<int>(thread * kPiece % kDepth);
  }
  static __device__ __forceinline__ std::byte* piece_in(std::byte* stage, unsigned thread, int piece) {
    return stage + (first_line(thread) + piece * kLineStep) * kPitchBytes +
           first_element(thread) * sizeof(Real);
  }

  // The transpose of a matrix with a few columns, as in x' x. Its long chains wait for little but these
  // copies.
  static constexpr int kTallRows = 8;
  [[nodiscard]] __device__ __forceinline__ bool is_tall() const {
    return rows_ <= kTallRows && lines_.operand.row_stride == 1 && lines_.operand.k_stride <= kTallRows &&
           !is_narrow();
  }

  __device__ __forceinline__ void fetch_tall(std::byte* stage, unsigned thread, std::int64_t k) const {
#pragma unroll
    for (unsigned first = 0; first < kDepth; first += kThreads) {
      const unsigned column = first + thread;
      const Real* source = static_cast<const Real*>(tile_) + (k + column) * lines_.operand.k_stride;
      const auto target = ptx::shared_address(reinterpret_cast<Real*>(stage) + column);
#pragma unroll
      for (int row = 0; row < kTallRows; ++row)
        ptx::copy_async_if<sizeof(Real)>(column < kDepth && row < rows_, target + row * kPitchBytes,
                                         source + row);
    }
  }

  // Neighbouring threads take neighbouring elements of a line, which runs along k or across the rows.
  template <int kLength, int kLines, bool kKMajor>
  __device__ __forceinline__ void fetch_elements(std::byte* stage, unsigned thread, std::int64_t k,
                                                 int depth) const {
    constexpr int kAlong = kLength < kThreads ? kLength : kThreads;
    constexpr int kStep = kThreads / kAlong;
    const Operand& operand = lines_.operand;
    const std::int64_t element_stride = kKMajor ? operand.k_stride : operand.row_stride;
    const std::int64_t line_bytes = (kKMajor ? operand.row_stride : operand.k_stride) * source_bytes();
    const auto first = static_cast<int>(thread / kAlong);
#pragma unroll 1
    for (auto element = static_cast<int>(thread % kAlong); element < (kKMajor ? kLength : rows_);
         element += kAlong) {
      const std::int64_t index = k * operand.k_stride + element * element_stride;
      const void* source = moved_by(tile_, index * source_bytes() + first * line_bytes);
#pragma unroll 2
      for (int line = first; line < (kKMajor ? rows_ : kLines);
           line += kStep, source = moved_by(source, kStep * line_bytes)) {
        const int column = kKMajor ? element : line;
        auto* target = reinterpret_cast<Real*>(stage + (kKMajor ? line : element) * kPitchBytes) + column;
        if (column >= depth) {
          *target = 0;
        } else if (is_narrow()) {
          *target = arith::widen(*static_cast<const std::uint16_t*>(source), operand.dtype);
        } else {
          ptx::copy_async_if<sizeof(Real)>(true, ptx::shared_address(target), source);
        }
      }
    }
  }

  const OperandLines& lines_;
  const void* tile_;
  int rows_;
  bool by_pieces_;
  // Of the fetch that is under way.
  const void* source_ = nullptr;
  int target_ = 0;
  int lines_left_ = kStopped;
};

}  // namespace repro::cuda
