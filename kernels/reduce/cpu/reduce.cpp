#include "kernels/reduce/cpu/reduce.hpp"

#include <array>
#include <bit>
#include <span>

#include "kernels/arith/pairwise_sum.hpp"
#include "kernels/cpu/thread_memory.hpp"
#include "kernels/reduce/cpu/runs.hpp"

namespace repro::cpu {
namespace {

// Waking a thread takes about as long as adding this many terms.
constexpr std::int64_t kTaskTerms = std::int64_t{1} << 17;
constexpr int kTasksPerThread = 16;

// Three kinds of sum. Each adds runs, and merges the sums of consecutive parts of a row.
template <class Real>
struct OrderedSum {
  OrderedSum() {}  // NOLINT(modernize-use-equals-default): that would clear every level of the tree.

  void add(const Run& run, const SumKernels* kernels) {
    tree.add(count++, static_cast<Real>(kernels->add_pairwise(run)));
  }
  void merge(const OrderedSum& part) { tree.add(count++, part.root()); }
  [[nodiscard]] Real root() const { return tree.root(count); }

  arith::PairwiseSum<Real> tree;
  std::uint64_t count = 0;
};

template <Precision kPrecision>
struct EstimatedSum {
  void add(const Run& run, const SumKernels* kernels) {
    enclosure = enclosure + kernels->estimate(run, kPrecision);
  }
  void merge(const EstimatedSum& part) { enclosure = enclosure + part.enclosure; }

  arith::Enclosure enclosure{};
};

struct IntegerSum {
  void add(const Run& run, const SumKernels* /*kernels*/) {
    arith::with_dtype(run.input, [&](auto type) {
      using Element = detail::BitsOf<type()>;
      const auto term_at = [](const void* data, int index) {
        Element bits = 0;
        memcpy(&bits, static_cast<const Element*>(data) + index, sizeof bits);
        return detail::decode<decltype(type)::value>(bits);
      };
      if (run.terms == Terms::products) {
        for (int i = 0; i < run.length; ++i) sum.add(term_at(run.x, i) * term_at(run.y, i));
      } else if (run.terms == Terms::magnitudes) {
        for (int i = 0; i < run.length; ++i) sum.add(term_at(run.x, i).magnitude());
      } else {
        for (int i = 0; i < run.length; ++i) sum.add(term_at(run.x, i));
      }
    });
  }
  void merge(const IntegerSum& part) { sum.merge(part.sum); }

  ExactSum sum{};
};

// Works on up to kRows rows at a time. With a pool, its threads share each row.
template <int kRows>
class GroupReducer {
 public:
  GroupReducer(const ReduceProblem& problem, const SumKernels* kernels, ThreadPool* pool)
      : problem_(problem), kernels_(kernels), pool_(pool) {}

  // Returns how many of the rows were recomputed.
  [[nodiscard]] int finish(Range rows) const {
    const bool f64_input = problem_.input() == DType::f64;
    if (problem_.mode == Mode::ordered) {
      f64_input ? finish_ordered<double>(rows) : finish_ordered<float>(rows);
      return 0;
    }
    if (!f64_input && problem_.out.results.dtype != DType::f64)
      return finish_exact<Precision::one_word>(rows);
    return problem_.length < kLeastAnchoredLength ? finish_exact<Precision::two_words>(rows)
                                                  : finish_exact<Precision::anchored>(rows);
  }

  [[nodiscard]] ExactSum exact_sum(std::int64_t row) const {
    IntegerSum exact;
    add_rows(std::span(&exact, 1), row);
    return exact.sum;
  }

 private:
  template <class Real>
  void finish_ordered(Range rows) const {
    std::array<OrderedSum<Real>, kRows> sums;
    add_rows(std::span<OrderedSum<Real>>(sums).first(rows.count), rows.first);
    for (int i = 0; i < rows.count; ++i) problem_.out.finish_ordered(rows.first + i, sums[i].root());
  }

  template <Precision kPrecision>
  [[nodiscard]] int finish_exact(Range rows) const {
    std::array<EstimatedSum<kPrecision>, kRows> sums;
    add_rows(std::span<EstimatedSum<kPrecision>>(sums).first(rows.count), rows.first);
    const ReduceOutput& out = problem_.out;
    int recomputed = 0;
    for (int i = 0; i < rows.count; ++i) {
      const std::int64_t row = rows.first + i;
      std::uint64_t bits = 0;
      if (out.decide(out.scale_part(row, sums[i].enclosure, true), bits)) {
        out.store(row, bits);
      } else if constexpr (kPrecision != Precision::two_words) {
        recomputed += finish_exact<Precision::two_words>({row, 1});
      } else {
        ScaledSum room;
        out.finish_exact(row, exact_sum(row), room);
        ++recomputed;
      }
    }
    return recomputed;
  }

  template <class Sum>
  void add_terms(std::span<Sum> sums, std::int64_t first_row, Range terms) const {
    for_each_run(problem_, {first_row, std::ssize(sums)}, terms,
                 [&](int row, const Run& run) { sums[row].add(run, kernels_); });
  }

  template <class Sum>
  void add_rows(std::span<Sum> sums, std::int64_t first_row) const {
    const std::int64_t length = problem_.length;
    const std::int64_t rows = std::ssize(sums);
    if (pool_ == nullptr || rows * length < 2 * kTaskTerms) return add_terms(sums, first_row, {0, length});

    // A power of two, so that each part is a subtree.
    const auto part_length = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(
        std::max(kTaskTerms / rows, length / (std::int64_t{kTasksPerThread} * pool_->threads()))));
    const std::int64_t parts = arith::ceil_div(length, part_length);
    std::vector<Sum> partial = room_for_results<Sum>(parts * rows);
    if (partial.empty()) return add_terms(sums, first_row, {0, length});
    pool_->run(parts, [&](std::int64_t part, int /*thread*/) {
      // Neighbours in `partial` share cache lines.
      std::array<Sum, std::is_same_v<Sum, IntegerSum> ? 1 : kRows> own;
      const std::int64_t first = part * part_length;
      add_terms(std::span<Sum>(own).first(rows), first_row, {first, std::min(part_length, length - first)});
      std::copy_n(own.begin(), rows, partial.begin() + part * rows);
    });
    for (std::int64_t i = 0; i < parts * rows; ++i) sums[i % rows].merge(partial[i]);
  }

  const ReduceProblem& problem_;
  const SumKernels* kernels_;
  ThreadPool* pool_;
};

template <int kRows>
std::int64_t reduce_in_groups(const ReduceProblem& problem, Target target, ThreadPool& pool) {
  constexpr std::int64_t kGroupRows = kRows;
  const auto finish = [&](Range rows, ThreadPool* helpers) {
    const GroupReducer<kRows> reducer(problem, &kernels_for<SumKernels>(target), helpers);
    std::int64_t recomputed = 0;
    for (std::int64_t done = 0; done < rows.count; done += kGroupRows) {
      recomputed += reducer.finish({rows.first + done, std::min(kGroupRows, rows.count - done)});
    }
    return recomputed;
  };

  if (problem.rows <= kGroupRows) return finish({0, problem.rows}, &pool);
  constexpr std::int64_t kTermsWorthARow = 256;
  const std::int64_t task_rows =
      arith::round_up(kTaskTerms / (problem.length + kTermsWorthARow) + 1, kGroupRows);
  const std::int64_t tasks = arith::ceil_div(problem.rows, task_rows);
  const bool rows_are_few_and_long =
      tasks < 2 * pool.threads() && kGroupRows * problem.length >= tasks * kTaskTerms;
  if (tasks == 1 || rows_are_few_and_long) return finish({0, problem.rows}, &pool);

  std::atomic<std::int64_t> recomputed = 0;
  pool.run(tasks, [&](std::int64_t task, int /*thread*/) {
    recomputed += finish({task * task_rows, std::min(task_rows, problem.rows - task * task_rows)}, nullptr);
  });
  return recomputed;
}

}  // namespace

std::int64_t reduce(const ReduceProblem& problem, Target target, ThreadPool& pool) {
  return problem.rows_interleave() ? reduce_in_groups<kMaxGroupRows>(problem, target, pool)
                                   : reduce_in_groups<1>(problem, target, pool);
}

ExactSum exact_sum(const ReduceProblem& problem, ThreadPool& pool) {
  return GroupReducer<1>(problem, nullptr, &pool).exact_sum(0);
}

}  // namespace repro::cpu
