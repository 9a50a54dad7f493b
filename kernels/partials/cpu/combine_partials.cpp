#include "kernels/partials/cpu/combine_partials.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/arith/directed.hpp"
#include "kernels/arith/dispatch.hpp"
#include "kernels/gemm/cpu/finish_line.hpp"

namespace repro::cpu {
namespace {

constexpr int kSegmentBytes = 4096;              // the tree's waiting sums then stay in L1
constexpr std::int64_t kTermsPerTask = 1 << 18;  // fewer are not worth waking a thread for

// Some neighbouring elements of one row. Real is the accumulator's type.
template <class Real>
class Segment {
 public:
  static constexpr int kLength = kSegmentBytes / sizeof(Real);

  Segment(const CombineProblem& problem, Target target, std::int64_t row, std::int64_t col, int count)
      : problem_(problem), target_(target), row_(row), col_(col), count_(count) {}

  void run() const {
    if (problem_.partials.first.dtype == DType::i32) return add_integers();
    problem_.mode == Mode::ordered ? add_in_tree() : add_exactly();
  }

 private:
  struct alignas(kCacheLine) Values : std::array<Real, kLength> {};

  [[nodiscard]] Line<const void> line_of_partial(int partial) const {
    const StridedMatrix<const void>& layout = problem_.partials.first;
    const int size = size_of(layout.dtype);
    return {moved_by(problem_.partials.at(partial), problem_.index_in_partials(row_, col_) * size),
            layout.dtype, layout.col_stride * size, count_};
  }

  void add(const Line<const void>& line, Real* sums) const {
    kernels_for<LineKernels<Real>>(target_).add_multiple(1, line, sums);
  }

  // Starting from +0 makes a zero sum +0.
  void add_pair(int first, int end, Real* sums) const {
    std::fill_n(sums, arith::round_up(count_, kStripRows), Real{});
    for (int partial = first; partial < end; ++partial) add(line_of_partial(partial), sums);
  }

  void store(const Real* values) const {
    kernels_for<LineKernels<Real>>(target_).store(values,
                                                  line_of<void>(problem_.product.out.c, row_, col_, count_));
  }

  void add_in_tree() const {
    std::array<Values, arith::tree_levels(kMaxPartials / 2) + 1> levels;
    Values& root = levels.back();
    const int pairs = std::max(arith::ceil_div(problem_.partials.count, 2), 1);
    for (int pair = 0; pair < pairs; ++pair) {
      const arith::TreeStep step = arith::tree_step(pair, pairs);
      Real* sums = (step.park_level == 0 ? root : levels[std::countr_zero(step.park_level)]).data();
      add_pair(2 * pair, std::min(2 * pair + 2, problem_.partials.count), sums);
      for (std::uint64_t left = step.add_levels; left != 0; left &= left - 1) {
        add({levels[std::countr_zero(left)].data(), dtype_of<Real>(), sizeof(Real), count_}, sums);
      }
    }
    if (problem_.is_plain()) return store(root.data());
    finish_line(problem_.product, target_, row_, col_, count_, root.data(), levels[0].data());
  }

  void add_integers() const {
    std::array<std::int32_t, kLength> sums{};
    for (int partial = 0; partial < problem_.partials.count; ++partial) {
      const auto* terms = static_cast<const std::uint32_t*>(line_of_partial(partial).data);
      const std::int64_t stride = problem_.partials.first.col_stride;
      for (int i = 0; i < count_; ++i) sums[i] = static_cast<std::int32_t>(terms[i * stride] + sums[i]);
    }
    Values values;
    finish_line(problem_.product, target_, row_, col_, count_, sums.data(), values.data());
  }

  // Most sums fit one f64, or two for f64's own. Whatever does not fit shows in `lost`, as do the values that
  // are not finite, and those sums are done again in integers.
  void add_exactly() const {
    constexpr bool kTwoWords = sizeof(Real) == 8;
    std::array<double, kLength> head;
    std::array<double, kTwoWords ? kLength : 0> tail{};
    std::array<double, kLength> lost{};
    Values values;
    add_pair(0, 1, values.data());
    std::copy_n(values.begin(), count_, head.begin());
    for (int partial = 1; partial < problem_.partials.count; ++partial) {
      add_pair(partial, partial + 1, values.data());
      for (int i = 0; i < count_; ++i) {
        arith::SumAndError step = arith::two_sum(head[i], values[i]);
        head[i] = step.sum;
        if constexpr (kTwoWords) {
          step = arith::two_sum(tail[i], step.error);
          tail[i] = step.sum;
        }
        lost[i] += std::fabs(step.error);
      }
    }
    for (int i = 0; i < count_; ++i) values[i] = static_cast<Real>(kTwoWords ? head[i] + tail[i] : head[i]);

    // c may be a partial, so nothing is stored until all are read.
    const DType output = problem_.product.out.c.dtype;
    const auto widened = [output](std::uint64_t bits) -> Real {
      if (size_of(output) == 2) return arith::widen(static_cast<std::uint16_t>(bits), output);
      return std::bit_cast<Real>(static_cast<detail::BitsOf<dtype_of<Real>()>>(bits));
    };
    for (int i = 0; i < count_; ++i) {
      if (lost[i] != 0) {
        values[i] = widened(arith::with_dtype(problem_.partials.first.dtype, [&](auto type) {
          return problem_.exact_sum<decltype(type)::value>(problem_.index_in_partials(row_, col_ + i));
        }));
      } else if (size_of(output) == 2 && values[i] != head[i]) {
        values[i] = widened(arith::round_to_bits(head[i], output));
      }
    }
    store(values.data());
  }

  const CombineProblem& problem_;
  Target target_;
  std::int64_t row_;
  std::int64_t col_;
  int count_;
};

template <class Real>
void combine_in(const CombineProblem& problem, Target target, ThreadPool& pool) {
  constexpr std::int64_t kLength = Segment<Real>::kLength;
  const std::int64_t cols = problem.product.out.cols;
  const std::int64_t task_length = arith::round_up(kTermsPerTask / (problem.partials.count + 1), kLength);
  pool.run(arith::ceil_div(problem.end - problem.begin, task_length), [&](std::int64_t task, int /*thread*/) {
    const std::int64_t begin = problem.begin + task * task_length;
    const std::int64_t end = std::min(begin + task_length, problem.end);
    for (std::int64_t next = begin; next < end;) {
      const auto count = static_cast<int>(std::min({end - next, cols - next % cols, kLength}));
      Segment<Real>(problem, target, next / cols, next % cols, count).run();
      next += count;
    }
  });
}

}  // namespace

void combine_partials(const CombineProblem& problem, Target target, ThreadPool& pool) {
  if (problem.partials.first.dtype == DType::f64) return combine_in<double>(problem, target, pool);
  combine_in<float>(problem, target, pool);
}

}  // namespace repro::cpu
