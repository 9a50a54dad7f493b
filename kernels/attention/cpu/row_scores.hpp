// What each row sees of a span of keys, and their scores.
#pragma once

#include "kernels/attention/cpu/key_span.hpp"

namespace repro::cpu {

template <class Real>
WeightRule<Real> weight_rule(const AttentionProblem& problem) {
  return {static_cast<Real>(problem.factors.to_exponent),
          problem.uses_tensor_cores() ? problem.queries.dtype : dtype_of<Real>()};
}

// Its functions work on the row that was selected last.
template <class Real>
class RowScores {
 public:
  RowScores(const AttentionProblem& problem, Target target, const KeySpan& span)
      : problem_(problem),
        kernels_(kernels_for<SoftmaxKernels<Real>>(target)),
        target_(target),
        span_(span) {}

  // A row must take its spans in ascending order. The heads of one query share what this finds.
  void select(QueryRow& row) {
    const bool is_known = row_ != nullptr && row_->query == row.query && !problem_.masks_by_head();
    row_ = &row;
    if (is_known) return;
    first_ = std::clamp(row.first - span_.start, span_.first, span_.end);
    end_ = std::clamp(row.end - span_.start, first_, span_.end);
    if (row.has_gaps()) find_gaps();
    if (row.unmasked.is_biased) load_biases();
    if (has_slopes()) find_distances();
  }

  void for_each_visible(const auto& visit) const {
    for (int lane = first_; lane < end_; ++lane) {
      if (!row_->has_gaps() || is_unmasked_[lane] != 0) visit(lane);
    }
  }

  // The lanes that the row does not see get anything.
  void score(Real* dots) {
    const ScoreFactors& factors = problem_.factors;
    const bool is_biased = row_->unmasked.is_biased;
    if (factors.first == 1 && !factors.capped && !is_biased && !has_slopes()) return;
    const auto per_unit = static_cast<Real>(factors.per_unit);
    const Real slope = has_slopes() ? arith::load_real<Real>(problem_.alibi_slopes, row_->head) : 0;
    kernels_.score(
        dots, span_.lanes(),
        {static_cast<Real>(factors.first), factors.capped ? capped_ : nullptr, is_biased ? biases_ : nullptr,
         row_->unmasked.bias_shift(), per_unit, has_slopes() ? distances_ : nullptr, -(slope * per_unit)});
  }

  // The scores as the soft cap left them, or null if there is none.
  [[nodiscard]] const Real* capped() const { return problem_.factors.capped ? capped_ : nullptr; }

  // Fills the lanes that the row does not see.
  void hide(Real* values, Real filler) const {
    std::fill(values, values + first_, filler);
    std::fill(values + end_, values + span_.lanes(), filler);
    if (!row_->has_gaps()) return;
    for (int lane = first_; lane < end_; ++lane) {
      const Real value = values[lane];
      values[lane] = is_unmasked_[lane] != 0 ? value : filler;
    }
  }

  // Clears the lanes of the keys that `kept` drops.
  void drop(Real* values) const {
    const StridedHeads<const void>& kept = problem_.kept;
    if (kept.data == nullptr) return;
    const auto* flags =
        static_cast<const std::int8_t*>(kept.data) + row_index(kept, span_.tile.sequence, *row_);
    for (int lane = first_; lane < end_; ++lane) {
      const Real choices[] = {0, values[lane]};  // A branch would often be mispredicted.
      values[lane] = choices[flags[span_.key(lane) * kept.element_stride] != 0 ? 1 : 0];
    }
  }

 private:
  [[nodiscard]] bool has_slopes() const { return problem_.alibi_slopes.data != nullptr; }
  [[nodiscard]] arith::MaskRow mask() const {
    return {problem_, span_.tile.sequence, row_->query, row_->head};
  }

  [[gnu::flatten]] void find_gaps() {
    const arith::MaskRow row = mask();
    for (int lane = first_; lane < end_; ++lane) {
      is_unmasked_[lane] = row.is_unmasked(span_.key(lane), row_->unmasked.greatest_bias) ? 1 : 0;
    }
  }

  [[gnu::flatten]] void load_biases() {
    const bool can_widen = sizeof(Real) == 4 || !arith::is_half(problem_.bias.dtype);
    if (can_widen && span_.first == 0 && span_.is_consecutive()) {
      auto line = row_line(problem_.bias, span_.tile.sequence, *row_, span_.end);
      line.data = moved_by(line.data, span_.key(0) * line.stride);
      return kernels_for<LineKernels<Real>>(target_).widen(line, span_.lanes(), biases_);
    }
    const arith::MaskRow row = mask();
    std::fill_n(biases_, span_.lanes(), 0);
    for (int lane = first_; lane < end_; ++lane) biases_[lane] = row.bias<Real>(span_.key(lane));
  }

  void find_distances() {
    std::fill_n(distances_, span_.lanes(), 0);
    const int from_own = row_->ranks.first - row_->ranks.own;
    for (int lane = first_; lane < end_; ++lane) {
      const int before = span_.start + lane - row_->first;
      distances_[lane] =
          static_cast<Real>(std::abs(from_own + (row_->has_gaps() ? count_keys(before) : before)));
    }
  }

  // The visible keys among so many positions from the row's first.
  int count_keys(int positions) {
    while (row_->counted_positions < positions) {
      const int key = span_.tile.list[row_->first + row_->counted_positions++];
      row_->counted_keys += mask().is_unmasked(key, row_->unmasked.greatest_bias) ? 1 : 0;
    }
    return row_->counted_keys;
  }

  const AttentionProblem& problem_;
  const SoftmaxKernels<Real>& kernels_;
  Target target_;
  const KeySpan& span_;
  QueryRow* row_ = nullptr;
  int first_ = 0;  // of the lanes that it may see
  int end_ = 0;
  std::int32_t is_unmasked_[kSpanKeys];
  Real biases_[kSpanKeys];
  Real distances_[kSpanKeys];
  Real capped_[kSpanKeys];
};

}  // namespace repro::cpu
