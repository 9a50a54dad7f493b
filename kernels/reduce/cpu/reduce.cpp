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
  static void add(std::span<EstimatedSum> sums, const Band& band, const SumKernels* kernels) {
    std::array<arith::Enclosure, kMaxBandRows> parts;
    kernels->estimate_band(band, kPrecision, parts.data());
    for (int row = 0; row < band.rows; ++row) sums[row].merge({parts[row]});
  }
  void merge(const EstimatedSum& part) { enclosure = enclosure + part.enclosure; }

  arith::Enclosure enclosure{};
};

struct IntegerSum {
  void add(const Run& run, const SumKernels* kernels) {
    const int first = kernels->add_exactly(run, sum);
    arith::with_dtype(run.input, [&](auto type) {
      using Element = detail::BitsOf<type()>;
      const auto term_at = [](const void* data, int index) {
        Element bits = 0;
        memcpy(&bits, static_cast<const Element*>(data) + index, sizeof bits);
        return detail::decode<decltype(type)::value>(bits);
      };
      if (run.terms == Terms::products) {
        for (int i = first; i < run.length; ++i) sum.add(term_at(run.x, i) * term_at(run.y, i));
      } else if (run.terms == Terms::magnitudes) {
        for (int i = first; i < run.length; ++i) sum.add(term_at(run.x, i).magnitude());
      } else {
        for (int i = first; i < run.length; ++i) sum.add(term_at(run.x, i));
      }
    });
  }
  void merge(const IntegerSum& part) { sum.merge(part.sum); }

  ExactSum sum{};
};

// Wide vectors add f64 terms exactly about as fast as those come from memory. So if no cache holds a row, and
// it may cancel, an estimate would only risk a second pass. A sample of its signs tells whether it may.
bool is_better_not_estimated(const ReduceProblem& problem, std::int64_t row, Target target) {
  constexpr std::int64_t kUncachedLength = std::int64_t{1} << 22;
  constexpr int kSamples = 64;
  const bool has_y = problem.terms == Terms::products;
  const bool streams =
      problem.length >= kUncachedLength && problem.x.col_stride == 1 && (!has_y || problem.y.col_stride == 1);
  if (!streams || problem.input() != DType::f64 || problem.terms == Terms::magnitudes ||
      target == Target::portable)
    return false;
  const auto element = [](const StridedMatrix<const void>& matrix, std::int64_t from_row, std::int64_t k) {
    double value = 0;
    memcpy(&value, static_cast<const double*>(matrix.data) + matrix.index(from_row, k), sizeof value);
    return value;
  };
  bool has_positive = false;
  bool has_negative = false;
  for (int sample = 0; sample < kSamples; ++sample) {
    const std::int64_t k =
        ((problem.length / kSamples - 1) | 1) * sample;  // odd steps see signs that alternate
    const double term = element(problem.x, row, k) * (has_y ? element(problem.y, 0, k) : 1);
    has_positive |= term > 0;
    has_negative |= term < 0;
  }
  return has_positive && has_negative;
}

// Works on up to kRows rows at a time. With a pool, its threads share each row.
template <int kRows>
class GroupReducer {
 public:
  GroupReducer(const ReduceProblem& problem, Target target, ThreadPool* pool)
      : problem_(problem), target_(target), kernels_(&kernels_for<SumKernels>(target)), pool_(pool) {}

  // Returns how many of the rows were recomputed.
  [[nodiscard]] int finish(Range rows) const {
    const bool f64_input = problem_.input() == DType::f64;
    if constexpr (kRows <= kMaxGroupRows) {
      if (problem_.mode == Mode::ordered) {
        f64_input ? finish_ordered<double>(rows) : finish_ordered<float>(rows);
        return 0;
      }
    }
    if (kRows == 1 && is_better_not_estimated(problem_, rows.first, target_)) {
      finish_in_integers(rows.first);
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
  template <int>
  friend class GroupReducer;

  template <class Real>
  void finish_ordered(Range rows) const {
    std::array<OrderedSum<Real>, kRows> sums;
    add_rows(std::span<OrderedSum<Real>>(sums).first(rows.count), rows.first);
    for (int i = 0; i < rows.count; ++i) problem_.out.finish_ordered(rows.first + i, sums[i].root());
  }

  template <Precision kPrecision>
  [[nodiscard]] int finish_exact(Range rows) const {
    // From this length on, two words are too unlikely to decide a doubt to be worth their pass.
    constexpr int kLongRow = kPrecision == Precision::one_word ? 1 << 15 : 1 << 10;
    std::array<EstimatedSum<kPrecision>, kRows> sums;
    add_rows(std::span<EstimatedSum<kPrecision>>(sums).first(rows.count), rows.first);
    const ReduceOutput& out = problem_.out;
    int recomputed = 0;
    for (int i = 0; i < rows.count; ++i) {
      const std::int64_t row = rows.first + i;
      std::uint64_t bits = 0;
      if (out.decide(out.scale_part(row, sums[i].enclosure, true), bits)) {
        out.store(row, bits);
      } else if (kPrecision != Precision::two_words && problem_.length < kLongRow) {
        recomputed += GroupReducer<1>(problem_, target_, pool_).finish_exact<Precision::two_words>({row, 1});
      } else {
        finish_in_integers(row);
        ++recomputed;
      }
    }
    return recomputed;
  }

  void finish_in_integers(std::int64_t row) const {
    ScaledSum room;
    problem_.out.finish_exact(row, GroupReducer<1>(problem_, target_, pool_).exact_sum(row), room);
  }

  template <class Sum>
  void add_terms(std::span<Sum> sums, std::int64_t first_row, Range terms) const {
    const Range rows{first_row, std::ssize(sums)};
    if constexpr (kRows == kMaxBandRows) {
      if (rows.count >= kLeastBandRows) {
        return for_each_band(problem_, rows, terms,
                             [&](const Band& band) { Sum::add(sums, band, kernels_); });
      }
    }
    for_each_run(problem_, rows, terms, [&](int row, const Run& run) { sums[row].add(run, kernels_); });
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
      std::array<Sum, kRows> own;
      const std::int64_t first = part * part_length;
      add_terms(std::span<Sum>(own).first(rows), first_row, {first, std::min(part_length, length - first)});
      std::copy_n(own.begin(), rows, partial.begin() + part * rows);
    });
    for (std::int64_t i = 0; i < parts * rows; ++i) sums[i % rows].merge(partial[i]);
  }

  const ReduceProblem& problem_;
  Target target_;
  const SumKernels* kernels_;
  ThreadPool* pool_;
};

template <int kRows>
std::int64_t reduce_in_groups(const ReduceProblem& problem, Target target, ThreadPool& pool) {
  // Wide bands read memory best, but threads that share one must merge a sum for each of its rows.
  constexpr std::int64_t kNarrowBand = 64;
  const auto share =
      static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(problem.rows / (2 * pool.threads() - 1)));
  const std::int64_t group_rows = std::min<std::int64_t>(kRows, std::max(share, kNarrowBand));
  const auto finish = [&](Range rows, ThreadPool* helpers) {
    const GroupReducer<kRows> reducer(problem, target, helpers);
    std::int64_t recomputed = 0;
    for (std::int64_t done = 0; done < rows.count; done += group_rows) {
      recomputed += reducer.finish({rows.first + done, std::min(group_rows, rows.count - done)});
    }
    return recomputed;
  };

  if (problem.rows <= group_rows) return finish({0, problem.rows}, &pool);
  constexpr std::int64_t kTermsWorthARow = 256;
  const std::int64_t task_rows =
      arith::round_up(kTaskTerms / (problem.length + kTermsWorthARow) + 1, group_rows);
  const std::int64_t tasks = arith::ceil_div(problem.rows, task_rows);
  const bool rows_are_few_and_long =
      tasks < 2 * pool.threads() && group_rows * problem.length >= tasks * kTaskTerms;
  if (tasks == 1 || rows_are_few_and_long) return finish({0, problem.rows}, &pool);

  std::atomic<std::int64_t> recomputed = 0;
  pool.run(tasks, [&](std::int64_t task, int /*thread*/) {
    recomputed += finish({task * task_rows, std::min(task_rows, problem.rows - task * task_rows)}, nullptr);
  });
  return recomputed;
}

}  // namespace

std::int64_t reduce(const ReduceProblem& problem, Target target, ThreadPool& pool) {
  if (problem.mode == Mode::exact && problem.x.row_stride == 1 && problem.rows >= kLeastBandRows)
    return reduce_in_groups<kMaxBandRows>(problem, target, pool);
  return problem.rows_interleave() ? reduce_in_groups<kMaxGroupRows>(problem, target, pool)
                                   : reduce_in_groups<1>(problem, target, pool);
}

ExactSum exact_sum(const ReduceProblem& problem, Target target, ThreadPool& pool) {
  return GroupReducer<1>(problem, target, &pool).exact_sum(0);
}

}  // namespace repro::cpu
