// Walks one of a team's lanes through a range of a row's terms, with the fastest loads that the layout
// allows.
#pragma once

#include <climits>

#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/warp.cuh"
#include "kernels/reduce/cuda/terms.cuh"

namespace repro::cuda {

// A warp makes its cursors together, and all its lanes take the same number of steps. Making one reads no
// term.
template <DType kType, bool kProducts>
class TermCursor {
  using Element = typename Packs<kType>::Element;
  using Step = StepTerms<kType, kProducts>;
  static constexpr int kPackTerms = Packs<kType>::kPackTerms;

 public:
  __device__ __forceinline__ TermCursor(const ReduceProblem& problem, std::int64_t row, std::int64_t begin,
                                        std::int64_t end, int lane, int lanes)
      : problem_(problem), lanes_(lanes), left_(end - begin - lane * kPackTerms) {
    const std::int64_t k = begin + lane * kPackTerms;
    std::int64_t x_index = problem.x.index(row, k);
    std::int64_t y_index = k * problem.y.col_stride;
    ptx::compute_now(x_index);
    ptx::compute_now(y_index);
    x_ = static_cast<const Element*>(problem.x.data) + x_index;
    y_ = static_cast<const Element*>(problem.y.data) + y_index;

    const std::int64_t whole = max(end - begin, std::int64_t{0}) >> (__ffs(step_terms()) - 1);
    whole_steps_ = ptx::least_in_warp(static_cast<int>(min(whole, std::int64_t{INT_MAX})));
    left_ -= std::int64_t{whole_steps_} * step_terms();
    const bool y_is_dense = !kProducts || is_dense(y_, problem.y.col_stride);
    const bool x_is_dense = is_dense(x_, problem.x.col_stride);
    const bool stride_is_short = abs(problem.x.col_stride) <= INT_MAX;
    loads_ = !y_is_dense || !x_is_dense            ? (y_is_dense && stride_is_short ? kStridedX : kAny)
             : kProducts && problem.out.takes_root ? kDenseSquares
                                                   : kDense;
    if (loads_ == kAny) {
      left_ += std::int64_t{whole_steps_} * step_terms();
      whole_steps_ = 0;
    }
    has_rest_ = __any_sync(~0U, left_ > 0 || (loads_ != kDense && whole_steps_ > 0));
    dense_steps_ = loads_ == kDense ? whole_steps_ : 0;
    ptx::compute_now(has_rest_);
    ptx::compute_now(dense_steps_);
  }

  // Calls visit(next_step) for each whole group of a warp's dense steps. `next_step()` returns the terms of
  // one.
  template <int kSteps, class Visit>
  __device__ __forceinline__ void take_dense_groups(const Visit& visit)
    requires(!kProducts)
  {
    const auto take = [&](bool magnitudes) {
#pragma unroll 1
      for (; dense_steps_ >= kSteps; dense_steps_ -= kSteps) {
        visit([&] {
          Step step;
          step.x.load_dense(x_, 32);
          step.x.clear_signs_if(magnitudes);
          x_ += 32 * lane_step_terms(kType);
          return step;
        });
      }
    };
    if (lanes_ != 32) return;
    problem_.terms == Terms::magnitudes ? take(true) : take(false);
  }

  // Calls visit(terms) for each step that is left. A norm's dense steps go to `visit_squares`, with only x
  // loaded. Each kind of load has a loop to itself, which keeps them all in registers.
  template <class Visit, class VisitSquares = std::nullptr_t>
  __device__ __forceinline__ void for_each_step(const Visit& visit, VisitSquares visit_squares = nullptr) {
    take_steps(dense_steps_, 1, visit, [&](Step& step) { load_dense(step); });
    if (has_rest_ == 0) return;
    if constexpr (kProducts && !std::is_null_pointer_v<VisitSquares>) {
      take_steps(loads_ == kDenseSquares ? whole_steps_ : 0, 1, visit_squares,
                 [&](Step& step) { step.x.load_dense(x_, lanes_); });
    }
    const auto stride = static_cast<int>(problem_.x.col_stride);
    take_steps(loads_ == kStridedX ? whole_steps_ : 0, stride, visit, [&](Step& step) {
      if constexpr (kProducts) step.y.load_dense(y_, lanes_);
      step.x.load_strided(x_, stride, lanes_);
    });
    take_rest(visit, [&](Step& step) { load_any(step); });
  }

  // The same in one loop, for a `visit` that is long or seldom used.
  template <class Visit>
  __device__ __forceinline__ void for_each_step_in_one_loop(const Visit& visit) {
    left_ += std::int64_t{whole_steps_} * step_terms();
    int dense = loads_ == kStridedX ? 0 : whole_steps_;
    take_rest(visit, [&](Step& step) { dense-- > 0 ? load_dense(step) : load_any(step); });
  }

 private:
  enum Loads : std::uint8_t { kDense, kDenseSquares, kStridedX, kAny };

  [[nodiscard]] __device__ __forceinline__ int step_terms() const { return lanes_ * lane_step_terms(kType); }

  __device__ __forceinline__ static bool is_dense(const Element* first, std::int64_t stride) {
    return __all_sync(~0U, stride == 1 && reinterpret_cast<std::uintptr_t>(first) % kPackBytes == 0) != 0;
  }

  __device__ __forceinline__ void load_dense(Step& step) const {
    if constexpr (kProducts) step.y.load_dense(y_, lanes_);
    step.x.load_dense(x_, lanes_);
  }

  __device__ __forceinline__ void load_any(Step& step) const {
    const auto count = static_cast<int>(max(min(left_, std::int64_t{1} << 20), std::int64_t{0}));
    if constexpr (kProducts) step.y.load_any(y_, problem_.y.col_stride, lanes_, count);
    step.x.load_any(x_, problem_.x.col_stride, lanes_, count);
  }

  template <class Visit, class Load>
  __device__ __forceinline__ void take_step(std::int64_t x_stride, std::int64_t y_stride, const Visit& visit,
                                            const Load& load) {
    Step step;
    load(step);
    if constexpr (!kProducts) step.x.clear_signs_if(problem_.terms == Terms::magnitudes);
    x_ += step_terms() * x_stride;
    y_ += step_terms() * y_stride;
    visit(step);
  }

  template <class Visit, class Load>
  __device__ __forceinline__ void take_steps(int count, int x_stride, const Visit& visit, const Load& load) {
#pragma unroll 1
    for (; count > 0; --count) take_step(x_stride, 1, visit, load);
  }

  template <class Visit, class Load>
  __device__ __forceinline__ void take_rest(const Visit& visit, const Load& load) {
#pragma unroll 1
    for (; __any_sync(~0U, left_ > 0) != 0; left_ -= step_terms())
      take_step(problem_.x.col_stride, problem_.y.col_stride, visit, load);
  }

  const ReduceProblem& problem_;
  int lanes_;
  std::int64_t left_;  // from this lane's first term after the whole steps, to the end
  const Element* x_;
  const Element* y_;
  Loads loads_;
  int whole_steps_;
  int dense_steps_;
  int has_rest_;
};

}  // namespace repro::cuda
