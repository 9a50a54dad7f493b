// A subtree's worth of one row, widened, in the first level of cache.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/arith/row_rules.hpp"
#include "kernels/cpu/slab.hpp"
#include "kernels/reduce/cpu/kernels.hpp"
#include "kernels/rows/cpu/kernels.hpp"
#include "kernels/rows/problem.hpp"
#include "kernels/rows/statistic_rules.hpp"

namespace repro::cpu {

inline constexpr int kPieceLength = kMaxRunLength;

template <class Real>
class RowPiece {
  static constexpr DType kType = dtype_of<Real>();

 public:
  RowPiece(const RowsProblem& problem, Target target)
      : problem_(problem),
        steps_(kernels_for<RowKernels<Real>>(target)),
        lines_(kernels_for<LineKernels<Real>>(target)),
        sums_(kernels_for<SumKernels>(target)) {}

  // Takes x, or its sum with the residual.
  void load(const RowPlace& place, std::int64_t piece) {
    place_ = place;
    first_ = piece * kPieceLength;
    count_ = static_cast<int>(std::min<std::int64_t>(problem_.length - first_, kPieceLength));
    widen(line_of(problem_.x), values_);
    if (!problem_.residual.exists()) return;
    add(problem_.residual);
    round_into(problem_.residual.dtype);
  }

  void round_into(DType dtype) {
    if (dtype == kType) return;
    narrow({others_, dtype, size_of(dtype), count_});
    widen({others_, dtype, size_of(dtype), count_}, values_);
  }

  void store(const StridedRows<void>& rows) const {
    if (rows.exists()) narrow(line_of(rows));
  }

  [[nodiscard]] Real sum(Terms terms) const {
    return static_cast<Real>(sums_.add_pairwise({values_, values_, count_, kType, terms, false}));
  }

  [[nodiscard]] Real greatest() const { return steps_.greatest(values_, count_); }

  // The first column that holds it.
  [[nodiscard]] std::int64_t find(Real greatest) const {
    const auto attains = [greatest](Real value) { return arith::RowRules<Real>::attains(value, greatest); };
    return first_ + (std::find_if(values_, values_ + count_, attains) - values_);
  }

  // Each value becomes the tree's sum up to it. Returns the last.
  Real add_up_prefixes() {
    constexpr int kLeaf = 8;
    const int end = arith::round_up(count_, kLeaf);
    for (int first = 0; first < end; first += kLeaf) add_prefixes<kLeaf>(values_ + first);
    for (int half = kLeaf; half < end; half *= 2) {
      for (int upper = half; upper < end; upper += 2 * half) {
        const Real lower = values_[upper - 1];
        for (int first = upper; first < std::min(upper + half, end); first += kLeaf) {
          for (Real& value : std::span<Real, kLeaf>(values_ + first, kLeaf)) value += lower;
        }
      }
    }
    return values_[count_ - 1];
  }

  void rescale(Real shift, Real factor = 1) { steps_.rescale(values_, count_, shift, factor); }
  void exp(Real shift) { steps_.exp(values_, count_, shift); }
  void activate() { steps_.activate(values_, count_, problem_.activation); }
  void add(const StridedRows<const void>& terms) { combine(terms, steps_.add); }
  void multiply(const StridedRows<const void>& factors) { combine(factors, steps_.multiply); }

 private:
  template <class Void>
  [[nodiscard]] Line<Void> line_of(const StridedRows<Void>& rows) const {
    const int size = size_of(rows.dtype);
    return {moved_by(rows.data, rows.index(place_, first_) * size), rows.dtype, rows.col_stride * size,
            count_};
  }

  void combine(const StridedRows<const void>& rows, void (*step)(Real*, int, const Real*)) {
    if (!rows.exists()) return;
    widen(line_of(rows), others_);
    step(values_, count_, others_);
  }

  // No target converts between f64 and the other types.
  static bool needs_scalars(DType dtype) { return kType == DType::f64 && dtype != kType; }

  void widen(const Line<const void>& line, Real* values) const {
    const int end = arith::round_up(count_, kStripRows);
    if (!needs_scalars(line.dtype)) return lines_.widen(line, end, values);
    for (int i = 0; i < end; ++i) {
      values[i] = i < count_ ? arith::load_element(moved_by(line.data, i * line.stride), line.dtype, 0) : 0;
    }
  }

  void narrow(const Line<void>& line) const {
    if (!needs_scalars(line.dtype)) return lines_.store(values_, line);
    for (int i = 0; i < count_; ++i) {
      arith::store_bits(moved_by(line.data, i * line.stride), line.dtype, 0,
                        arith::round_to_bits(values_[i], line.dtype));
    }
  }

  const RowsProblem& problem_;
  const RowKernels<Real>& steps_;
  const LineKernels<Real>& lines_;
  const SumKernels& sums_;
  RowPlace place_;
  std::int64_t first_ = 0;
  int count_ = 0;
  alignas(kCacheLine) Real values_[kPieceLength];
  alignas(kCacheLine) Real others_[kPieceLength];
};

}  // namespace repro::cpu
