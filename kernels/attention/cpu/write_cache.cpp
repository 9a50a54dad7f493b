#include <algorithm>

#include "kernels/attention/cache_rules.hpp"
#include "kernels/attention/cpu/attention.hpp"
#include "kernels/attention/cpu/head_lines.hpp"

namespace repro::cpu {
namespace {

// As arith::copy_to_cache, for a cache of f32 or a 16-bit type.
void copy_head(Line<const void> from, Line<void> to, float scale, const LineKernels<float>& lines) {
  constexpr int kPiece = 8 * kStripRows;
  float values[kPiece];
  for (int first = 0; first < to.count; first += kPiece) {
    const int count = std::min(kPiece, to.count - first);
    lines.widen({moved_by(from.data, first * from.stride), from.dtype, from.stride, count}, count, values);
    for (int i = 0; i < count; ++i) values[i] /= scale;
    lines.store(values, {moved_by(to.data, first * to.stride), to.dtype, to.stride, count});
  }
}

void write_token(const CacheProblem& problem, std::int64_t number, Target target) {
  const int slot = problem.slots[number];
  if (slot < 0 || slot >= std::int64_t{problem.pages} * problem.page_size) return;
  const std::int64_t batch = number / problem.tokens;
  const std::int64_t token = number % problem.tokens;
  const int page = slot / problem.page_size;
  const int place = slot % problem.page_size;
  for (const CacheProblem::Part& part : problem.parts) {
    for (int head = 0; head < problem.heads; ++head) {
      if (arith::is_half_or_f32(part.cache.dtype)) {
        copy_head(head_line(part.source, batch, token, head, part.width),
                  head_line(part.cache, page, place, head, part.width), static_cast<float>(part.scale),
                  kernels_for<LineKernels<float>>(target));
        continue;
      }
      for (int i = 0; i < part.width; ++i) {
        arith::copy_to_cache(part, part.source.index(batch, token, head) + i * part.source.element_stride,
                             part.cache.index(page, place, head) + i * part.cache.element_stride);
      }
    }
  }
}

}  // namespace

void write_cache(const CacheProblem& problem, Target target, ThreadPool& pool) {
  constexpr std::int64_t kTaskTokens = 16;
  const std::int64_t tokens = problem.batch * problem.tokens;
  pool.run(arith::ceil_div(tokens, kTaskTokens), [&](std::int64_t task, int) {
    const std::int64_t end = std::min(tokens, (task + 1) * kTaskTokens);
    for (std::int64_t token = task * kTaskTokens; token < end; ++token) write_token(problem, token, target);
  });
}

}  // namespace repro::cpu
