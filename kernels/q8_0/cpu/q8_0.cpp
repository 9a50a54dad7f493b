#include "kernels/q8_0/cpu/q8_0.hpp"

#include "kernels/elementwise/cpu/steps.hpp"

namespace repro::cpu {
namespace {

constexpr int kQ8AtOnce = 1024;

// Calls visit(row, first column, count, room for that many values).
void for_each_q8_piece(std::int64_t rows, std::int64_t width, ThreadPool& pool, const auto& visit) {
  const std::int64_t per_task = arith::ceil_div(kElementsPerTask, width);
  pool.run(arith::ceil_div(rows, per_task), [&](std::int64_t task, int /*thread*/) {
    StepValues<float, kQ8AtOnce> values{};
    for (std::int64_t row = task * per_task; row < std::min((task + 1) * per_task, rows); ++row) {
      for (std::int64_t col = 0; col < width; col += kQ8AtOnce)
        visit(row, col, static_cast<int>(std::min<std::int64_t>(width - col, kQ8AtOnce)), values.data());
    }
  });
}

}  // namespace

void quantise_q8_0(const QuantiseProblem& problem, Target target, ThreadPool& pool) {
  const ElementSteps steps(target);
  const auto visit = [&](std::int64_t row, std::int64_t col, int count, float* values) {
    std::uint8_t* const blocks = problem.blocks_for(row);
    if (blocks == nullptr) return;
    steps.load(line_of<const void>(problem.x, row, col, count), values);
    for (int i = 0; i < count; i += kQ8Values)
      quantise_q8_block(values + i, blocks + (col + i) / kQ8Values * kQ8Bytes);
  };
  for_each_q8_piece(problem.rows, problem.width, pool, visit);
}

void dequantise_q8_0(const DequantiseProblem& problem, Target target, ThreadPool& pool) {
  const ElementSteps steps(target);
  const auto visit = [&](std::int64_t row, std::int64_t col, int count, float* __restrict values) {
    for (int first = 0; first < count; first += kQ8Values) {
      const std::uint8_t* const block = problem.block_at(row, col + first);
      const float scale = q8_scale(block);
      for (int i = 0; i < kQ8Values; ++i) values[first + i] = scale * q8_code(block, i);
    }
    steps.store(values, line_of<void>(problem.out, row, col, count));
  };
  for_each_q8_piece(problem.rows, problem.width, pool, visit);
}

}  // namespace repro::cpu
