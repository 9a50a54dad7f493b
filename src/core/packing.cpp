#include "src/core/packing.hpp"

#include <limits>
#include <numeric>

namespace repro::core {
namespace {

bool has_many_matrices(const Operand& operand) {
  return operand.batch.stride_bytes != 0 || operand.batch.pointers != nullptr;
}

std::int64_t matrices_for(const Operand& operand, std::int64_t products) {
  return has_many_matrices(operand) ? arith::ceil_div(products, operand.repeat) : 1;
}

std::size_t after_plan(std::size_t plan_bytes) { return arith::round_up(plan_bytes, kScratchAlignment); }

// Whole tiles, where it can be.
std::int64_t halved(std::int64_t rows) {
  return rows > 256 ? arith::round_up<std::int64_t>(rows / 2, 128) : arith::ceil_div<std::int64_t>(rows, 2);
}

}  // namespace

Packing::Packing(const GemmProblem& problem)
    : problem_(problem),
      of_a_(cuda::needs_packing(problem, problem.a)),
      of_b_(cuda::needs_packing(problem, problem.b)),
      line_bytes_(arith::round_up<std::int64_t>(problem.k * size_of(problem.a.dtype), cuda::kSlabLineBytes)) {
}

std::size_t Packing::share_for_plan(std::size_t scratch_bytes) const {
  if (!is_needed()) return scratch_bytes;
  const std::size_t spare = scratch_bytes - std::min(scratch_bytes, bytes_for(1, 1, 1));
  return spare / 2 / kScratchAlignment * kScratchAlignment;
}

std::size_t Packing::least_scratch_beside(std::size_t plan_bytes) const {
  return is_needed() ? after_plan(plan_bytes) + bytes_for(1, 1, 1) : plan_bytes;
}

std::size_t Packing::best_scratch_beside(std::size_t plan_bytes) const {
  if (!is_needed()) return plan_bytes;
  return 2 * after_plan(plan_bytes) + bytes_for(problem_.products, problem_.out.rows, problem_.out.cols);
}

std::size_t Packing::bytes_for(std::int64_t products, std::int64_t rows, std::int64_t cols) const {
  return line_bytes_ * ((of_a_ ? matrices_for(problem_.a, products) * rows : 0) +
                        (of_b_ ? matrices_for(problem_.b, products) * cols : 0));
}

Window Packing::largest_window(std::size_t bytes) const {
  Window window{0, problem_.products, 0, problem_.out.rows, 0, problem_.out.cols};
  const auto fits = [&] { return bytes_for(window.products, window.rows, window.cols) <= bytes; };
  // A window of several products starts where both operands start a matrix, unless one matrix serves all.
  const auto period = [&](const Operand& operand) {
    return operand.repeat < problem_.products ? operand.repeat : 1;
  };
  const std::int64_t unit = std::lcm(period(problem_.a), period(problem_.b));
  while (!fits() && window.products > unit) {
    window.products = arith::round_up(arith::ceil_div<std::int64_t>(window.products, 2), unit);
  }
  if (fits()) return window;
  // Only the operand that is the same for all products may be too large.
  const bool cuts_products =
      (of_a_ && has_many_matrices(problem_.a)) || (of_b_ && has_many_matrices(problem_.b));
  window.products = cuts_products ? 1 : problem_.products;
  while (!fits()) {
    std::int64_t& longer = of_a_ && (!of_b_ || window.rows > window.cols) ? window.rows : window.cols;
    longer = halved(longer);
  }
  return window;
}

void Packing::for_each_window(const Scratch& scratch, std::size_t plan_bytes,
                              const std::function<void(const Copy&)>& copy,
                              const std::function<void(const GemmProblem&)>& multiply) const {
  const Window size = largest_window(scratch.bytes - after_plan(plan_bytes));
  void* const a_target = moved_by(scratch.data, static_cast<std::int64_t>(after_plan(plan_bytes)));
  void* const b_target =
      moved_by(a_target, static_cast<std::int64_t>(bytes_for(size.products, size.rows, 0)));
  // The first matrix and row that each target holds.
  using Held = std::pair<std::int64_t, std::int64_t>;
  Held a_held{-1, 0};
  Held b_held{-1, 0};
  const auto pack = [&](Operand& operand, void* target, Held& held, const Window& window, std::int64_t row,
                        std::int64_t rows) {
    const std::int64_t matrices = matrices_for(operand, window.products);
    const Operand packed{target,
                         operand.dtype,
                         line_bytes_ / size_of(operand.dtype),
                         1,
                         {matrices > 1 ? rows * line_bytes_ : 0},
                         operand.repeat,
                         operand.scales};
    const Held wanted{has_many_matrices(operand) ? window.product / operand.repeat : 0, row};
    if (held != wanted) copy({operand, packed, matrices, rows});
    held = wanted;
    operand = packed;
  };

  const Output& out = problem_.out;
  for (std::int64_t product = 0; product < problem_.products; product += size.products) {
    for (std::int64_t row = 0; row < out.rows; row += size.rows) {
      for (std::int64_t col = 0; col < out.cols; col += size.cols) {
        const Window window{product, std::min(size.products, problem_.products - product),
                            row,     std::min(size.rows, out.rows - row),
                            col,     std::min(size.cols, out.cols - col)};
        GemmProblem packed = problem_.within(window);
        if (of_a_) pack(packed.a, a_target, a_held, window, row, window.rows);
        if (of_b_) pack(packed.b, b_target, b_held, window, col, window.cols);
        multiply(packed);
      }
    }
  }
}

ScratchSize scratch_size(const GemmProblem& problem, const Gpu& gpu) {
  const GemmShape shape = shape_of(problem);
  const Packing packing(problem);
  const auto plan_bytes_given = [&](std::size_t available) {
    return choose_plan(shape, gpu, available).scratch_bytes(shape.m * shape.n);
  };
  const auto with_alignment = [](std::size_t bytes) { return bytes == 0 ? 0 : bytes + kScratchAlignment; };
  return {
      with_alignment(packing.least_scratch_beside(plan_bytes_given(0))),
      with_alignment(packing.best_scratch_beside(plan_bytes_given(std::numeric_limits<std::size_t>::max())))};
}

}  // namespace repro::core
