#include "src/core/gemm/plan/windows.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace repro::core {
namespace {

bool has_many_matrices(const Operand& operand) {
  return operand.batch.stride_bytes != 0 || operand.batch.pointers != nullptr;
}

// Whole tiles, where it can be.
std::int64_t halved(std::int64_t rows) {
  return rows > 256 ? arith::round_up<std::int64_t>(rows / 2, 128) : arith::ceil_div<std::int64_t>(rows, 2);
}

}  // namespace

std::int64_t matrices_for(const Operand& operand, std::int64_t products) {
  return has_many_matrices(operand) ? arith::ceil_div(products, operand.repeat) : 1;
}

Window largest_window(const GemmProblem& problem, const Cuts& cuts,
                      const std::function<bool(const Window&)>& fits) {
  Window window{0, problem.products, 0, problem.out.rows, 0, problem.out.cols};
  // A window of several products starts where both operands start a matrix, unless one matrix serves all.
  const auto period = [&](const Operand& operand) {
    return operand.repeat < problem.products ? operand.repeat : 1;
  };
  const std::int64_t unit = std::lcm(period(problem.a), period(problem.b));
  while (cuts.products && window.products > 1 && !fits(window)) {
    window.products =
        window.products > unit ? arith::round_up(arith::ceil_div<std::int64_t>(window.products, 2), unit) : 1;
  }
  Window taller = window;
  while (!fits(window)) {
    const bool cuts_rows = cuts.rows && (!cuts.cols || window.rows > window.cols);
    std::int64_t& longer = cuts_rows ? window.rows : window.cols;
    if (longer == 1) break;
    if (cuts_rows) taller.rows = window.rows;
    longer = halved(longer);
  }
  // All of b is copied again for each band of rows. So of two windows of one area, the taller is better.
  taller.cols = halved(window.cols);
  return cuts.cols && taller.rows > window.rows && fits(taller) ? taller : window;
}

bool HeldRows::move_to(const Operand& operand, std::int64_t product, std::int64_t row) {
  const std::int64_t matrix = has_many_matrices(operand) ? product / operand.repeat : 0;
  return std::pair(std::exchange(matrix_, matrix), std::exchange(row_, row)) != std::pair(matrix, row);
}

void for_each_window(const GemmProblem& problem, const Window& size,
                     const std::function<void(const Window&)>& visit) {
  const Output& out = problem.out;
  const std::int64_t stacks = arith::ceil_div(problem.products, size.products);
  const std::int64_t bands = arith::ceil_div(out.rows, size.rows);
  // Rows of a that all products share are then copied once.
  const bool by_bands = !has_many_matrices(problem.a);
  for (std::int64_t i = 0; i < stacks * bands; ++i) {
    const std::int64_t product = (by_bands ? i % stacks : i / bands) * size.products;
    const std::int64_t row = (by_bands ? i / stacks : i % bands) * size.rows;
    for (std::int64_t col = 0; col < out.cols; col += size.cols) {
      visit({product, std::min(size.products, problem.products - product), row,
             std::min(size.rows, out.rows - row), col, std::min(size.cols, out.cols - col)});
    }
  }
}

}  // namespace repro::core
