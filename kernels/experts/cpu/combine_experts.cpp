#include "kernels/experts/cpu/combine_experts.hpp"

#include <algorithm>
#include <array>

#include "kernels/cpu/slab.hpp"

namespace repro::cpu {
namespace {

constexpr int kCombinedColumns = 4096;                 // their sums stay in L1
constexpr std::int64_t kExpertTermsPerTask = 1 << 17;  // fewer are not worth waking a thread for

void combine_columns(const ExpertsProblem& problem, const LineKernels<float>& lines, std::int64_t token,
                     std::int64_t col) {
  const auto count = static_cast<int>(std::min<std::int64_t>(problem.width - col, kCombinedColumns));
  alignas(64) std::array<float, kCombinedColumns> sums;
  std::fill_n(sums.data(), arith::round_up(count, kStripRows), 0.0F);
  for (std::int64_t slot = 0; slot < problem.slots; ++slot) {
    const std::int64_t row = problem.row_in_slot(token, slot);
    if (!problem.has_row(row)) continue;
    lines.add_multiple(problem.weight_of_slot(token, slot),
                       line_of<const void>(problem.outputs, row, col, count), sums.data());
  }
  lines.store(sums.data(), line_of<void>(problem.out, token, col, count));
}

}  // namespace

void combine_experts(const ExpertsProblem& problem, Target target, ThreadPool& pool) {
  const std::int64_t tokens_per_task =
      std::max<std::int64_t>(kExpertTermsPerTask / problem.width / (problem.slots + 1), 1);
  pool.run(arith::ceil_div(problem.tokens, tokens_per_task), [&](std::int64_t task, int /*thread*/) {
    const std::int64_t end = std::min((task + 1) * tokens_per_task, problem.tokens);
    for (std::int64_t token = task * tokens_per_task; token < end; ++token) {
      for (std::int64_t col = 0; col < problem.width; col += kCombinedColumns)
        combine_columns(problem, kernels_for<LineKernels<float>>(target), token, col);
    }
  });
}

}  // namespace repro::cpu
