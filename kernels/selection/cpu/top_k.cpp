#include <algorithm>

#include "kernels/cpu/thread_memory.hpp"
#include "kernels/selection/cpu/selection.hpp"
#include "kernels/selection/ranking.hpp"

namespace repro::cpu {
namespace {

// Candidates gather in `items`. Whenever it is full, the first k stay, and the last of those bars the rest.
template <class Real>
void select_in_row(const TopKProblem& problem, std::int64_t row, const LineKernels<Real>& lines,
                   RankItem<Real>* items, int room) {
  constexpr int kAtOnce = 256;
  alignas(kCacheLine) Real values[kAtOnce];
  RankItem<Real> bar = ~RankItem<Real>{0};
  int count = 0;
  const auto keep_first = [&] {
    if (count == problem.k) return;
    std::nth_element(items, items + problem.k - 1, items + count);
    count = problem.k;
    bar = items[count - 1];
  };
  for (int first = 0; first < problem.length; first += kAtOnce) {
    const int size = std::min(kAtOnce, problem.length - first);
    lines.widen(line_of<const void>(problem.x, row, first, size), arith::round_up(size, kStripRows), values);
    for (int i = 0; i < size; ++i) {
      const RankItem<Real> item = rank_item(values[i], problem.descending, first + i);
      if (item > bar) continue;
      if (count == room) keep_first();
      items[count++] = item;
    }
  }
  keep_first();
  std::sort(items, items + count);
  for (int rank = 0; rank < count; ++rank) problem.store(row, rank, column_of(items[rank]));
}

template <class Real>
void select_in_rows(const TopKProblem& problem, Target target, ThreadPool& pool) {
  using Item = RankItem<Real>;
  const auto room = static_cast<int>(std::min<std::int64_t>(problem.length, std::int64_t{4} * problem.k));
  const std::int64_t task_rows = rows_to_rank_at_once(problem.length);
  const std::int64_t tasks = arith::ceil_div(problem.rows, task_rows);
  const ThreadMemory memory(pool, tasks, arith::round_up<std::size_t>(room * sizeof(Item), kCacheLine));
  const auto& lines = kernels_for<LineKernels<Real>>(target);
  pool.run(tasks, [&](std::int64_t task, int thread) {
    for (std::int64_t row = task * task_rows; row < std::min((task + 1) * task_rows, problem.rows); ++row) {
      select_in_row(problem, row, lines, Pieces(memory.of(thread)).take<Item>(room), room);
    }
  });
}

}  // namespace

void run_top_k(const TopKProblem& problem, Target target, ThreadPool& pool) {
  (problem.x.dtype == DType::f64 ? select_in_rows<double> : select_in_rows<float>)(problem, target, pool);
}

}  // namespace repro::cpu
