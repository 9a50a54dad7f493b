#include "src/core/gemm/plan/packing.hpp"

#include "src/core/gemm/plan/windows.hpp"

namespace repro::core {
namespace {

std::size_t after_plan(std::size_t plan_bytes) { return arith::round_up(plan_bytes, kScratchAlignment); }

}  // namespace

Packing::Packing(const GemmProblem& problem, bool also_a, bool also_b)
    : problem_(problem),
      of_a_(also_a || cuda::needs_packing(problem, problem.a)),
      of_b_(also_b || cuda::needs_packing(problem, problem.b)),
      line_bytes_(arith::round_up<std::int64_t>(problem.k * size_of(problem.a.dtype), cuda::kSlabLineBytes)) {
}

GemmShape Packing::shape() const {
  GemmShape shape = shape_of(problem_);
  if (of_a_) shape.a = cuda::Layout::k_major;
  if (of_b_) shape.b = cuda::Layout::k_major;
  shape.straddles = {shape.straddles[0] && !of_a_, shape.straddles[1] && !of_b_};
  return shape;
}

std::size_t Packing::share_for_plan(std::size_t scratch_bytes) const {
  if (operands() == 0) return scratch_bytes;
  const std::size_t spare = scratch_bytes - std::min(scratch_bytes, least_bytes());
  return spare / 2 / kScratchAlignment * kScratchAlignment;
}

std::size_t Packing::least_scratch_beside(std::size_t plan_bytes) const {
  return operands() > 0 ? after_plan(plan_bytes) + least_bytes() : plan_bytes;
}

std::size_t Packing::best_scratch_beside(std::size_t plan_bytes) const {
  if (operands() == 0) return plan_bytes;
  return 2 * after_plan(plan_bytes) + bytes_for(problem_.products, problem_.out.rows, problem_.out.cols);
}

std::size_t Packing::bytes_for(std::int64_t products, std::int64_t rows, std::int64_t cols) const {
  return line_bytes_ * ((of_a_ ? matrices_for(problem_.a, products) * rows : 0) +
                        (of_b_ ? matrices_for(problem_.b, products) * cols : 0));
}

// Smaller panels would mean millions of launches.
std::size_t Packing::least_bytes() const {
  constexpr std::int64_t kLongPanelBytes = 8 << 20;
  const std::int64_t lines = std::clamp<std::int64_t>(kLongPanelBytes / line_bytes_, 1, 128);
  return bytes_for(1, std::min(problem_.out.rows, lines), std::min(problem_.out.cols, lines));
}

Window Packing::window_size(std::size_t scratch_bytes, std::size_t plan_bytes) const {
  const bool products_count = bytes_for(problem_.products, 1, 1) > bytes_for(1, 1, 1);
  return largest_window(problem_, {products_count, of_a_, of_b_}, [&](const Window& window) {
    return after_plan(plan_bytes) + bytes_for(window.products, window.rows, window.cols) <= scratch_bytes;
  });
}

void Packing::for_each_window(const Scratch& scratch, std::size_t plan_bytes,
                              const std::function<void(const Copy&)>& copy,
                              const std::function<void(const GemmProblem&)>& multiply) const {
  const Window size = window_size(scratch.bytes, plan_bytes);
  void* const a_target = moved_by(scratch.data, static_cast<std::int64_t>(after_plan(plan_bytes)));
  void* const b_target =
      moved_by(a_target, static_cast<std::int64_t>(bytes_for(size.products, size.rows, 0)));
  HeldRows a_held;
  HeldRows b_held;
  const auto pack = [&](Operand& operand, void* target, HeldRows& held, const Window& window,
                        std::int64_t row, std::int64_t rows) {
    const std::int64_t matrices = matrices_for(operand, window.products);
    const Operand packed{target,
                         operand.dtype,
                         line_bytes_ / size_of(operand.dtype),
                         1,
                         {matrices > 1 ? rows * line_bytes_ : 0},
                         operand.repeat,
                         operand.scales};
    if (held.move_to(operand, window.product, row)) copy({operand, packed, matrices, rows});
    operand = packed;
  };

  core::for_each_window(problem_, size, [&](const Window& window) {
    GemmProblem packed = problem_.within(window);
    if (of_a_) pack(packed.a, a_target, a_held, window, window.row, window.rows);
    if (of_b_) pack(packed.b, b_target, b_held, window, window.col, window.cols);
    multiply(packed);
  });
}

}  // namespace repro::core
