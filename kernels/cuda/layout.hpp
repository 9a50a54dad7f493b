// Which matrices the GPU can move in whole pieces of 16 bytes.
#pragma once

#include <cstdint>

#include "kernels/problem.hpp"

namespace repro::cuda {

// Aligned lines run along k, or across the rows. Anything else is scattered.
enum class Layout : std::uint8_t { k_major, mn_major, scattered };

inline constexpr int kPieceElements = 8;

inline bool has_aligned_lines(const void* data, std::int64_t unit_stride, std::int64_t line_stride) {
  constexpr std::int64_t kMaxLineStride = std::int64_t{1} << 39;  // TMA's strides end at 2^40 bytes
  return reinterpret_cast<std::uintptr_t>(data) % 16 == 0 && unit_stride == 1 && line_stride > 0 &&
         line_stride % kPieceElements == 0 && line_stride < kMaxLineStride;
}

inline Layout layout_of(const Operand& operand) {
  if (has_aligned_lines(operand.data, operand.k_stride, operand.row_stride)) return Layout::k_major;
  if (has_aligned_lines(operand.data, operand.row_stride, operand.k_stride)) return Layout::mn_major;
  return Layout::scattered;
}

// The copy engine cannot read c, and at the end of a row it writes the whole last piece.
inline bool takes_bulk_stores(const Output& out) {
  return size_of(out.c.dtype) == 2 && !out.epilogue.reads_c() && out.bias.row_stride == 0 &&
         out.cols % kPieceElements == 0 && has_aligned_lines(out.c.data, out.c.col_stride, out.c.row_stride);
}

}  // namespace repro::cuda
