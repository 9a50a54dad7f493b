// One row's view of a span of keys: which it sees, and their scores.
#pragma once

#include "kernels/attention/cpu/key_span.hpp"

namespace repro::cpu {

template <class Real>
WeightRule<Real> weight_rule(const AttentionProblem& problem) {
  return {static_cast<Real>(problem.factors.to_exponent),
          problem.uses_tensor_cores() ? problem.queries.dtype : dtype_of<Real>()};
}

template <class Real>
class RowScores {
 public:
  RowScores(const AttentionProblem& problem, const KeySpan& span, QueryRow& row)
      : problem_(problem),
        span_(span),
        row_(row),
        first_(std::clamp(row.first - span.start, span.first, span.end)),
        end_(std::clamp(row.end - span.start, first_, span.end)) {
    if (!row.has_gaps()) return;
    for (int lane = first_; lane < end_; ++lane) is_unmasked_[lane] = is_unmasked(span.start + lane);
  }

  void for_each_visible(const auto& visit) const {
    for (int lane = first_; lane < end_; ++lane) {
      if (!row_.has_gaps() || is_unmasked_[lane]) visit(lane);
    }
  }

  // The lanes that the row does not see get anything.
  void score(const SoftmaxKernels<Real>& kernels, Target target, Real* dots) {
    const ScoreFactors& factors = problem_.factors;
    const bool has_slope = problem_.alibi_slopes.data != nullptr;
    if (first_ == end_ && !factors.capped) return;
    if (factors.first == 1 && !factors.capped && !row_.unmasked.is_biased && !has_slope) return;
    const auto per_unit = static_cast<Real>(factors.per_unit);
    Real biases[kSpanKeys];
    Real distances[kSpanKeys];
    if (row_.unmasked.is_biased) load_biases(target, biases);
    if (has_slope) find_distances(distances);
    kernels.score(dots, span_.lanes(),
                  {static_cast<Real>(factors.first), factors.capped ? capped_ : nullptr,
                   row_.unmasked.is_biased ? biases : nullptr, row_.unmasked.bias_shift(), per_unit,
                   has_slope ? distances : nullptr,
                   has_slope ? -(arith::load_real<Real>(problem_.alibi_slopes, row_.head) * per_unit) : 0});
  }

  // The scores as the soft cap left them, or null if there is none.
  [[nodiscard]] const Real* capped() const { return problem_.factors.capped ? capped_ : nullptr; }

  // Fills the lanes that the row does not see.
  void hide(Real* values, Real filler) const {
    std::fill(values, values + first_, filler);
    std::fill(values + end_, values + span_.lanes(), filler);
    if (!row_.has_gaps()) return;
    for (int lane = first_; lane < end_; ++lane) values[lane] = is_unmasked_[lane] ? values[lane] : filler;
  }

  // Clears the lanes of the keys that `kept` drops.
  void drop(Real* values) const {
    const StridedHeads<const void>& kept = problem_.kept;
    if (kept.data == nullptr) return;
    const auto* flags =
        static_cast<const std::int8_t*>(kept.data) + row_index(kept, span_.tile.sequence, row_);
    for (int lane = first_; lane < end_; ++lane) {
      values[lane] = flags[span_.key(lane) * kept.element_stride] == 0 ? 0 : values[lane];
    }
  }

 private:
  [[nodiscard]] arith::MaskRow mask() const { return {problem_, span_.tile.sequence, row_.query, row_.head}; }

  [[nodiscard]] bool is_unmasked(int position) const {
    return mask().is_unmasked(span_.tile.list[position], row_.unmasked.greatest_bias);
  }

  void load_biases(Target target, Real* biases) const {
    if (span_.first == 0 && span_.is_consecutive() &&
        (sizeof(Real) == 4 || !arith::is_half(problem_.bias.dtype))) {
      auto line = row_line(problem_.bias, span_.tile.sequence, row_, span_.end);
      line.data = moved_by(line.data, span_.key(0) * line.stride);
      return kernels_for<LineKernels<Real>>(target).widen(line, span_.lanes(), biases);
    }
    const arith::MaskRow row = mask();
    std::fill_n(biases, span_.lanes(), 0);
    for (int lane = first_; lane < end_; ++lane) biases[lane] = row.bias<Real>(span_.key(lane));
  }

  // A row must take its spans in ascending order.
  void find_distances(Real* distances) {
    std::fill_n(distances, span_.lanes(), 0);
    const int from_own = row_.ranks.first - row_.ranks.own;
    for (int lane = first_; lane < end_; ++lane) {
      const int before = span_.start + lane - row_.first;
      distances[lane] =
          static_cast<Real>(std::abs(from_own + (row_.has_gaps() ? count_keys(before) : before)));
    }
  }

  int count_keys(int positions) {
    while (row_.counted_positions < positions) {
      row_.counted_keys += is_unmasked(row_.first + row_.counted_positions++) ? 1 : 0;
    }
    return row_.counted_keys;
  }

  const AttentionProblem& problem_;
  const KeySpan& span_;
  QueryRow& row_;
  int first_;  // of the lanes that it may see
  int end_;
  bool is_unmasked_[kSpanKeys];
  Real capped_[kSpanKeys];
};

}  // namespace repro::cpu
