#include "kernels/cpu/combine_experts.hpp"

#include <algorithm>

namespace repro::cpu {

void combine_experts(const ExpertsProblem& problem, ThreadPool& pool) {
  constexpr int kColumns = 64;
  pool.run(problem.tokens, [&](std::int64_t token, int /*thread*/) {
    for (std::int64_t col = 0; col < problem.width; col += kColumns) {
      const auto count = static_cast<int>(std::min<std::int64_t>(problem.width - col, kColumns));
      problem.combine<kColumns>(token, col, 1, count);
    }
  });
}

}  // namespace repro::cpu
