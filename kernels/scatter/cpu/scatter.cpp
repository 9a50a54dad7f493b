#include "kernels/scatter/cpu/scatter.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <span>
#include <vector>

#include "kernels/cpu/slab.hpp"
#include "kernels/scatter/sum_rules.hpp"
#include "kernels/selection/ranking.hpp"

namespace repro::cpu {
namespace {

constexpr int kScatterCols = 512;

// Toward zero, with the last bit set if anything was dropped. That rounds into 16 bits as the f64 does.
float rounded_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const std::uint32_t toward_zero =
      std::bit_cast<std::uint32_t>(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0);
  return std::bit_cast<float>(toward_zero | (nearest != value ? 1 : 0));
}

// Adds up some columns of the rows that share a destination.
template <class Real>
class GroupAdder {
 public:
  GroupAdder(const ScatterProblem& problem, Target target, std::int64_t first_col)
      : problem_(problem),
        lines_(kernels_for<LineKernels<Real>>(target)),
        first_col_(first_col),
        cols_(static_cast<int>(std::min<std::int64_t>(problem.width - first_col, kScatterCols))) {}

  void add(std::span<const std::uint64_t> group) {
    const std::int64_t row = destination_of(group[0]);
    if (group.size() == 1 && problem_.adds_pairs_plainly()) return add_pair(column_of(group[0]), row);
    const auto for_each_term = [&](const auto& visit) {
      for (std::size_t i = 0; i <= group.size(); ++i) {
        i == 0 ? load(problem_.out, row) : load(problem_.source, column_of(group[i - 1]));
        for (int col = 0, end = cols_; col < end; ++col) visit(col, terms_[col]);
      }
    };
    std::fill_n(magnitudes_.begin(), cols_, 0);
    std::fill_n(specials_.begin(), cols_, 0);
    std::fill_n(nonzeros_.begin(), cols_, 0);
    for_each_term([&](int col, Real term) {
      TermBounds<Real> bounds = bounds_of(col);
      bounds.add(term);
      magnitudes_[col] = bounds.magnitude;
      specials_[col] = bounds.special;
      nonzeros_[col] = bounds.nonzero;
    });
    for (int col = 0; col < cols_; ++col) units_[col] = TermUnit<Real>(bounds_of(col));
    std::fill_n(sums_.begin(), cols_, 0);
    for_each_term([&](int col, Real term) { sums_[col] += units_[col].units_in(term); });
    store(row);
  }

 private:
  [[nodiscard]] TermBounds<Real> bounds_of(int col) const {
    return {magnitudes_[col], specials_[col], nonzeros_[col]};
  }

  void add_pair(std::int64_t source_row, std::int64_t row) {
    load(problem_.out, row);
    for (int col = 0; col < cols_; ++col) terms_[col] += 0;  // so that a zero sum is +0
    lines_.add_multiple(1, line_of<const void>(problem_.source, source_row, first_col_, cols_),
                        terms_.data());
    lines_.store(terms_.data(), line_of<void>(problem_.out, row, first_col_, cols_));
  }

  void store(std::int64_t row) {
    const StridedMatrix<void>& out = problem_.out;
    if (sizeof(Real) == 4 && arith::is_half(out.dtype)) {
      for (int col = 0; col < cols_; ++col) terms_[col] = rounded_to_odd(units_[col].value_of(sums_[col]));
      return lines_.store(terms_.data(), line_of<void>(out, row, first_col_, cols_));
    }
    for (int col = 0; col < cols_; ++col) {
      arith::store_bits(out.data, out.dtype, out.index(row, first_col_ + col),
                        arith::round_to_bits(units_[col].value_of(sums_[col]), out.dtype));
    }
  }

  template <class Void>
  void load(const StridedMatrix<Void>& matrix, std::int64_t row) {
    if (sizeof(Real) == 4 || !arith::is_half(matrix.dtype)) {
      return lines_.widen(line_of<const void>(matrix, row, first_col_, cols_),
                          arith::round_up(cols_, kStripRows), terms_.data());
    }
    for (int col = 0; col < cols_; ++col) {
      terms_[col] = load_term<Real>(matrix.data, matrix.dtype, matrix.index(row, first_col_ + col));
    }
  }

  const ScatterProblem& problem_;
  const LineKernels<Real>& lines_;
  std::int64_t first_col_;
  int cols_;
  alignas(kCacheLine) std::array<Real, kScatterCols> terms_;
  // The fields of each column's TermBounds lie apart, for SIMD.
  std::array<Real, kScatterCols> magnitudes_;
  std::array<Real, kScatterCols> specials_;
  std::array<int, kScatterCols> nonzeros_;
  std::array<TermUnit<Real>, kScatterCols> units_;
  std::array<std::int64_t, kScatterCols> sums_;
};

// A task takes some columns of the groups that start in a range of the sorted indices.
template <class Real>
void add_groups(const ScatterProblem& problem, std::span<const std::uint64_t> sorted, Target target,
                ThreadPool& pool) {
  const std::int64_t count = std::ssize(sorted);
  const std::int64_t range = (1 << 15) / (std::min<std::int64_t>(problem.width, kScatterCols) + 32);
  const std::int64_t strips = arith::ceil_div<std::int64_t>(problem.width, kScatterCols);
  const auto continues = [&](std::int64_t place) {
    return place > 0 && place < count && destination_of(sorted[place]) == destination_of(sorted[place - 1]);
  };
  pool.run(arith::ceil_div(count, range) * strips, [&](std::int64_t task, int /*thread*/) {
    GroupAdder<Real> adder(problem, target, task % strips * kScatterCols);
    const std::int64_t start = task / strips * range;
    for (std::int64_t first = start; first < std::min(start + range, count); ++first) {
      if (continues(first)) continue;
      std::int64_t end = first + 1;
      while (continues(end)) ++end;
      adder.add(sorted.subspan(first, end - first));
    }
  });
}

}  // namespace

void run_scatter_add(const ScatterProblem& problem, Target target, ThreadPool& pool) {
  std::vector<std::uint64_t> sorted;
  sorted.reserve(problem.indices.size);
  for (int i = 0; i < problem.indices.size; ++i) {
    const std::uint64_t item = destination_item(load_index(problem.indices, i), problem.out_rows, i);
    if (destination_of(item) < problem.out_rows) sorted.push_back(item);
  }
  std::ranges::sort(sorted);
  (problem.has_f64() ? add_groups<double> : add_groups<float>)(problem, sorted, target, pool);
}

void run_expert_sort(const ExpertSortProblem& problem) {
  std::vector<int> next(problem.experts + 1);
  for (int slot = 0; slot < problem.choices.size; ++slot) ++next[problem.group_of(slot)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
  for (int slot = 0; slot < problem.choices.size; ++slot) {
    const int group = problem.group_of(slot);
    problem.store(slot, group, next[group]++);
  }
  for (int expert = 0; expert < problem.experts; ++expert)
    store_index(problem.group_ends, expert, next[expert]);
}

}  // namespace repro::cpu
