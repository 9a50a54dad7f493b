// The pieces of an exact GEMM that its driver hands to a target's kernels.
#pragma once

#include "kernels/gemm/cpu/kernels.hpp"

namespace repro::cpu {

// Of a tile.
inline constexpr int kMaxExactSide = 1024;

// A line is a row of a or a column of b. In the kernels' buffers, the lines of a slab lie kIeeePitch apart,
// and zeros pad both their number and their depth to a multiple of kDepthUnit.

// What the slabs of a line have shown so far.
struct LineSurvey {
  double squares;
  double quantum;      // every element is a multiple of some power of two that is at least this
  double low_squares;  // of the low parts, if the line is split
};

// For each line of an operand. A line whose products might overflow or underflow has NaNs.
struct LineSizes {
  double* norms;      // rounded up
  double* spans;      // the norm, in quanta
  double* low_norms;  // rounded up
};

// If the product of two lines' spans is at most this, no step of their sum rounds.
inline constexpr double kMaxExactSpan = 0x1p51;

// A row of sums on its way to c. That of column j is within
//   per_norm * b.norms[j] + per_low_norm * b.low_norms[j]
// of heads[j] + tails[j]. Rows are padded to a multiple of kStripRows.
struct EstimatedRow {
  const double* heads;
  const double* tails;       // null if they are all zero
  const double* magnitudes;  // the sums of the products' magnitudes, or null
  double per_norm;
  double per_low_norm;
  double span;
  LineSizes b;
};

struct OutputRow {
  Line<void> c;
  Line<const void> bias;  // null if there is none
  double alpha;
  double beta;
};

struct ExactKernels {
  // Into f64 if that is the slab's type, and otherwise into f32.
  void (*lay_out)(const Slab& slab, void* lines);
  // Into f64.
  void (*widen)(const Slab& slab, double* lines);
  // Of f32 or f64.
  void (*survey)(const Slab& slab, LineSurvey* surveys);
  // Rounds each element of one line to a multiple of `grid`, a power of two, and keeps the rest as its low
  // part. Returns the sum of the low parts' squares.
  double (*split)(const double* line, int depth, double grid, double* high, double* low);
  // Stores the outputs that the estimate decides. Lists the other columns, and returns their number. Those
  // keep their value if beta is not zero.
  int (*decide)(const EstimatedRow& sums, const OutputRow& out, int* in_doubt);
};

}  // namespace repro::cpu
