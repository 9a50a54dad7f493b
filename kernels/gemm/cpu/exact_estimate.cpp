// Let u = 2^-53, and |x| be a line's 2-norm. Lines are used only if nothing can overflow or underflow.
//
// Whole products. If none passes through more than n roundings, their sum is within n u |a| |b| of the truth,
// to first order, by Cauchy-Schwarz. The norms are rounded up by more than the higher orders.
//
// Split products. a = a1 + a2, where a1 is on a grid of more than 2^-26 |a|, and so for b. Every partial sum
// of a1 b1 is then an integer below 2^53 on the product of the grids, so that head is exact. The tail is a1
// b2 + a2 b, within n u ((|a| + |a2|) |b2| + |a2| |b|).
//
// Either way, every partial sum is a multiple of the product of the lines' quanta, and at most 4 |a| |b|. If
// that is at most 2^53 such multiples, nothing rounds.
#include "kernels/gemm/cpu/exact_estimate.hpp"

#include <cfloat>
#include <cmath>
#include <tuple>
#include <utility>

namespace repro::cpu {
namespace {

// Shorter parts leave fewer outputs in doubt, but each costs a pass over the tile.
constexpr int kWholePartDepth = 4 * kIeeeDepth;
constexpr int kSplitPartDepth = kIeeeDepth;

// Products of such lines, and 2^-53 of them, stay normal.
constexpr double kLeastQuantum = 0x1p-480;
constexpr double kGreatestNorm = 0x1p480;

constexpr int kHighBits = 26;

std::size_t padded(int lines) { return arith::round_up(lines, kStripRows); }

// The margin covers the k roundings in `squares`, the higher orders of a chain's error and the few roundings
// in its bound.
double norm_above(double squares, std::int64_t k) {
  return std::sqrt(squares) * (1 + static_cast<double>(k + 16) * 0x1p-50);
}

// The least power of two above 2^-kHighBits of the norm.
double grid_for(double norm) { return norm > 0 ? std::ldexp(2.0, std::ilogb(norm) - kHighBits) : 1; }

}  // namespace

TileEstimate::Side::Side(int most_lines, bool splits, Pieces& memory)
    : surveys(memory.take<LineSurvey>(padded(most_lines))),
      sizes{memory.take<double>(padded(most_lines)), memory.take<double>(padded(most_lines)),
            memory.take<double>(padded(most_lines))},
      whole(memory.take<double>(padded(most_lines) * kIeeePitch)),
      high(memory.take<double>(splits ? padded(most_lines) * kIeeePitch : 0)),
      low(memory.take<double>(splits ? padded(most_lines) * kIeeePitch : 0)) {}

void TileEstimate::Side::start(const Operand& of, std::int64_t count) {
  operand = &of;
  lines = static_cast<int>(count);
  std::fill_n(surveys, padded(lines), LineSurvey{0, DBL_MAX, 0});
}

void TileEstimate::Side::find_sizes(std::int64_t k) const {
  for (std::size_t line = 0; line < padded(lines); ++line) {
    const LineSurvey& seen = surveys[line];
    const double norm = norm_above(seen.squares, k);
    const bool in_range = seen.quantum >= kLeastQuantum && norm <= kGreatestNorm;
    sizes.norms[line] = in_range ? norm : NAN;
    sizes.spans[line] = sizes.norms[line] / seen.quantum;
    sizes.low_norms[line] = norm_above(seen.low_squares, k);
  }
}

// Of the lines that are in range.
double TileEstimate::Side::greatest_span() const {
  double greatest = 0;
  for (int line = 0; line < lines; ++line) greatest = std::max(greatest, sizes.spans[line]);
  return greatest;
}

Slab TileEstimate::Side::slab_in(const double* buffer, int depth) const {
  return slab_of({buffer, DType::f64, kIeeePitch, 1}, lines, 0, depth);
}

TileEstimate::TileEstimate(const GemmProblem& problem, const Tiling& tiling, Target target, Pieces& memory)
    : target_(target),
      k_(problem.k),
      a_(tiling.rows(), needs_two_words(problem), memory),
      b_(tiling.cols(), needs_two_words(problem), memory),
      stride_(tiling.sums_stride()),
      heads_(memory.take<double>(tiling.sums())),
      tails_(memory.take<double>(needs_two_words(problem) ? tiling.sums() : 0)),
      part_(memory.take<double>(tiling.sums())),
      panels_(memory.take<double>(tiling.ieee_panels(sizeof(double)))) {}

void TileEstimate::compute(const GemmProblem& tile) {
  a_.start(tile.a, tile.out.rows);
  b_.start(tile.b, tile.out.cols);
  // A split needs the norms beforehand. Whole products can find them on the way.
  const bool surveys_first = needs_two_words(tile);
  if (surveys_first) {
    for_each_slab([&](std::int64_t k, int depth) {
      for (const Side* side : {&a_, &b_}) std::ignore = readable_slab(*side, k, depth, true);
    });
  } else {
    add_whole_products(true);
  }
  for (const Side* side : {&a_, &b_}) side->find_sizes(k_);
  const bool may_round = a_.greatest_span() * b_.greatest_span() > kMaxExactSpan;
  is_split_ = surveys_first && may_round;
  if (surveys_first) is_split_ ? add_split_products() : add_whole_products(false);
  has_magnitudes_ = may_round && has_many_zeros();
  if (has_magnitudes_) add_magnitudes();
}

EstimatedRow TileEstimate::row(int index) const {
  const std::ptrdiff_t first = std::ptrdiff_t{index} * stride_;
  const double norm = a_.sizes.norms[index];
  const double low_norm = a_.sizes.low_norms[index];
  return {heads_ + first,
          is_split_ ? tails_ + first : nullptr,
          has_magnitudes_ ? part_ + first : nullptr,
          relative_error_ * (is_split_ ? low_norm : norm),
          relative_error_ * (norm + low_norm),
          a_.sizes.spans[index],
          b_.sizes};
}

template <class Work>
void TileEstimate::for_each_slab(const Work& work) {
  for (std::int64_t k = 0; k < k_; k += kIeeeDepth)
    work(k, static_cast<int>(std::min<std::int64_t>(k_ - k, kIeeeDepth)));
}

template <class Work>
void TileEstimate::for_each_widened_slab(const Work& work) {
  for_each_slab([&](std::int64_t k, int depth) {
    for (const Side* side : {&b_, &a_})
      kernels_for<ExactKernels>(target_).widen(slab_of(*side->operand, side->lines, k, depth), side->whole);
    work(depth);
  });
}

// For the f64 kernels, which widen f32 as they pack it.
Slab TileEstimate::readable_slab(const Side& side, std::int64_t k, int depth, bool surveys) const {
  Slab slab = slab_of(*side.operand, side.lines, k, depth);
  if (!lies_ready(*side.operand)) {
    kernels_for<ExactKernels>(target_).lay_out(slab, side.whole);
    slab = slab_of({side.whole, laid_out_type(*side.operand), kIeeePitch, 1}, side.lines, 0, depth);
  }
  if (surveys) kernels_for<ExactKernels>(target_).survey(slab, side.surveys);
  return slab;
}

void TileEstimate::add_whole_products(bool surveys) {
  PartedSums sums{heads_, kWholePartDepth};
  clear(heads_);
  for_each_slab([&](std::int64_t k, int depth) {
    advance(readable_slab(a_, k, depth, surveys), readable_slab(b_, k, depth, surveys), sums);
  });
  finish(sums);
}

void TileEstimate::add_split_products() {
  PartedSums tails{tails_, kSplitPartDepth};
  clear(heads_);
  clear(tails_);
  for_each_widened_slab([&](int depth) {
    for (const Side* side : {&a_, &b_}) {
      for (int line = 0, at = 0; line < side->lines; ++line, at += kIeeePitch) {
        side->surveys[line].low_squares += kernels_for<ExactKernels>(target_).split(
            side->whole + at, depth, grid_for(side->sizes.norms[line]), side->high + at, side->low + at);
      }
    }
    advance(a_.slab_in(a_.high, depth), b_.slab_in(b_.high, depth), heads_);
    advance(a_.slab_in(a_.high, depth), b_.slab_in(b_.low, depth), tails);
    advance(a_.slab_in(a_.low, depth), b_.slab_in(b_.whole, depth), tails);
  });
  finish(tails);
  for (const Side* side : {&a_, &b_}) side->find_sizes(k_);
}

// No bound from norms decides a zero. In sparse and triangular matrices, the products' magnitudes do.
void TileEstimate::add_magnitudes() {
  clear(part_);
  for_each_widened_slab([&](int depth) {
    for (const Side* side : {&a_, &b_}) {
      for (int line = 0; line < side->lines; ++line) {
        double* elements = side->whole + line * kIeeePitch;
        for (int k = 0; k < depth; ++k) elements[k] = std::fabs(elements[k]);
      }
    }
    advance(a_.slab_in(a_.whole, depth), b_.slab_in(b_.whole, depth), part_);
  });
}

// Whether recomputing them would take longer than one more product, by a sample of the rows.
bool TileEstimate::has_many_zeros() const {
  constexpr int kRowStep = 17;
  constexpr int kCostOfRecomputing = 16;
  std::ptrdiff_t balance = 0;
  for (std::ptrdiff_t row = 0; row < a_.lines; row += kRowStep) {
    const double* sums = heads_ + row * stride_;
    balance += kCostOfRecomputing * std::count(sums, sums + b_.lines, 0.0) - b_.lines;
  }
  return balance > 0;
}

void TileEstimate::clear(double* sums) const { std::fill_n(sums, a_.lines * stride_, 0.0); }

void TileEstimate::advance(const Slab& a, const Slab& b, double* sums) const {
  kernels_for<ChainKernels>(target_).f64(a, b, {sums, stride_}, panels_);
}

// The first part needs no tile of its own.
void TileEstimate::advance(const Slab& a, const Slab& b, PartedSums& sums) const {
  if (sums.depth + a.depth > sums.part_depth) end_part(sums);
  if (sums.parts == 1 && sums.depth == 0) clear(part_);
  advance(a, b, sums.parts == 0 ? sums.totals : part_);
  sums.depth += a.depth;
}

void TileEstimate::end_part(PartedSums& sums) const {
  const int count = sums.parts == 0 ? 0 : a_.lines * stride_;
  for (int i = 0; i < count; ++i) sums.totals[i] += std::exchange(part_[i], 0.0);
  ++sums.parts;
  sums.depth = 0;
}

void TileEstimate::finish(PartedSums& sums) {
  const std::int64_t roundings = sums.parts == 0 ? sums.depth : sums.part_depth + sums.parts;
  relative_error_ = static_cast<double>(roundings) * 0x1p-53;
  end_part(sums);
}

}  // namespace repro::cpu
