#include <cstring>

#include "kernels/elementwise/cpu/elementwise.hpp"
#include "kernels/elementwise/cpu/steps.hpp"

namespace repro::cpu {
namespace {

constexpr int kGatheredAtOnce = 1024;

void copy_line_bits(const Line<const void>& from, const Line<void>& to) {
  const std::int64_t size = size_of(to.dtype);
  const int piece = from.stride == size && to.stride == size ? to.count : 1;
  for (int i = 0; i < to.count; i += piece)
    std::memcpy(moved_by(to.data, i * to.stride), moved_by(from.data, i * from.stride), piece * size);
}

template <class Real>
void gather_range(const GatherProblem& problem, const ElementSteps& steps, std::int64_t first,
                  std::int64_t end) {
  StepValues<Real, kGatheredAtOnce> values{};
  for (std::int64_t place = first; place < end; ++place) {
    const std::int64_t row = load_index(problem.indices, place);
    for (std::int64_t col = 0; col < problem.width; col += kGatheredAtOnce) {
      const auto count = static_cast<int>(std::min<std::int64_t>(problem.width - col, kGatheredAtOnce));
      const Line<void> out = line_of<void>(problem.out, place, col, count);
      if (!problem.has_row(row)) {
        values.fill(0);
        steps.store(values.data(), out);
      } else if (problem.table.dtype == out.dtype) {
        copy_line_bits(line_of<const void>(problem.table, row, col, count), out);
      } else {
        steps.load(line_of<const void>(problem.table, row, col, count), values.data());
        steps.store(values.data(), out);
      }
    }
  }
}

}  // namespace

void gather_rows(const GatherProblem& problem, Target target, ThreadPool& pool) {
  const ElementSteps steps(target);
  const std::int64_t per_task = arith::ceil_div(kElementsPerTask, problem.width);
  const bool in_f64 = problem.table.dtype == DType::f64 || problem.out.dtype == DType::f64;
  pool.run(arith::ceil_div(problem.indices.size, per_task), [&](std::int64_t task, int /*thread*/) {
    const std::int64_t end = std::min((task + 1) * per_task, problem.indices.size);
    in_f64 ? gather_range<double>(problem, steps, task * per_task, end)
           : gather_range<float>(problem, steps, task * per_task, end);
  });
}

}  // namespace repro::cpu
