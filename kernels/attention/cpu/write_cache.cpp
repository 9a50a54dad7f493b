#include <algorithm>

#include "kernels/attention/cache_rules.hpp"
#include "kernels/attention/cpu/attention.hpp"

namespace repro::cpu {
namespace {

void write_token(const CacheProblem& problem, std::int64_t token) {
  const int slot = problem.slots[token];
  if (slot < 0 || slot >= std::int64_t{problem.pages} * problem.page_size) return;
  for (const CacheProblem::Part& part : problem.parts) {
    for (int head = 0; head < problem.heads; ++head) {
      const std::int64_t from = part.source.index(token / problem.tokens, token % problem.tokens, head);
      const std::int64_t to = part.cache.index(slot / problem.page_size, slot % problem.page_size, head);
      for (int i = 0; i < part.width; ++i) {
        arith::copy_to_cache(part, from + i * part.source.element_stride, to + i * part.cache.element_stride);
      }
    }
  }
}

}  // namespace

void write_cache(const CacheProblem& problem, ThreadPool& pool) {
  constexpr std::int64_t kTaskTokens = 8;
  const std::int64_t tokens = problem.batch * problem.tokens;
  pool.run(arith::ceil_div(tokens, kTaskTokens), [&](std::int64_t task, int) {
    const std::int64_t end = std::min(tokens, (task + 1) * kTaskTokens);
    for (std::int64_t token = task * kTaskTokens; token < end; ++token) write_token(problem, token);
  });
}

}  // namespace repro::cpu
