// How a GEMM's operands and output lie, as far as the kernels' loads and stores care.
#pragma once

#include "kernels/cuda/alignment.hpp"
#include "kernels/gemm/cuda/common/tiles.hpp"

namespace repro::cuda {

// Aligned lines run along k, or across the rows. Anything else is scattered.
enum class Layout : std::uint8_t { k_major, mn_major, scattered };

// Of a matrix that starts on a piece.
inline Layout layout_of_lines(const Operand& operand) {
  if (has_aligned_lines(operand.dtype, operand.k_stride, operand.row_stride)) return Layout::k_major;
  if (has_aligned_lines(operand.dtype, operand.row_stride, operand.k_stride)) return Layout::mn_major;
  return Layout::scattered;
}

// `operand` is the problem's a or b.
inline Layout layout_of(const GemmProblem& problem, const Operand& operand) {
  if (!has_aligned_starts(operand.data, operand.batch)) return Layout::scattered;
  const Layout layout = layout_of_lines(operand);
  // A group may start at any row.
  const bool in_groups = problem.groups.exist() && problem.groups.of_cols == (&operand == &problem.b);
  return layout == Layout::mn_major && in_groups ? Layout::scattered : layout;
}

// Whether the 128-byte lines that TMA loads of an aligned operand cross those of L2.
inline bool straddles_lines(const Operand& operand) {
  const std::int64_t line_stride = operand.k_stride == 1 ? operand.row_stride : operand.k_stride;
  return line_stride * size_of(operand.dtype) % kSlabLineBytes != 0;
}

// Tensor cores transpose only 16-bit elements, so their other inputs must be k-major.
inline bool needs_packing(const GemmProblem& problem, const Operand& operand) {
  const bool transposes = problem.family == Family::half || is_ieee(problem.family);
  return !transposes && layout_of(problem, operand) != Layout::k_major;
}

// Whether c's rows are whole pieces, along which any bias runs.
inline bool has_rows_of_pieces(const GemmProblem& problem) {
  const Output& out = problem.out;
  return out.bias.row_stride == 0 && !(problem.groups.exist() && problem.groups.of_cols) &&
         out.cols * size_of(out.c.dtype) % kPieceBytes == 0 && has_aligned_starts(out.c.data, out.batch) &&
         has_aligned_lines(out.c.dtype, out.c.col_stride, out.c.row_stride);
}

// The copy engine cannot read c, and at the end of a row it writes the whole last piece.
inline bool takes_bulk_stores(const GemmProblem& problem) {
  return !problem.out.epilogue.reads_c() && has_rows_of_pieces(problem);
}

inline bool takes_piece_stores(const GemmProblem& problem) {
  return problem.out.epilogue.reads_c() && !problem.out.epilogue.has_bias && has_rows_of_pieces(problem);
}

// Where c's lines run down the tile. The bias would too, which bulk stores do not take.
inline bool takes_turned_stores(const GemmProblem& problem) {
  return size_of(problem.out.c.dtype) == 2 && !problem.out.epilogue.has_bias &&
         takes_bulk_stores(problem.swapped());
}

}  // namespace repro::cuda
