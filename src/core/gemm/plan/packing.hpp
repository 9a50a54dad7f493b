// Operands that a GPU's tensor cores cannot read, or read slowly, are copied to the scratch, after the plan's
// own bytes. If they do not fit, the problem is cut into windows that do.
#pragma once

#include <functional>

#include "src/core/gemm/plan/plan.hpp"

namespace repro::core {

// The problem must outlive it.
class Packing {
 public:
  struct Copy {
    Operand source;
    Operand target;
    std::int64_t matrices;
    std::int64_t rows;
  };

  // Of the operands that need it, and of those named.
  explicit Packing(const GemmProblem& problem, bool also_a = false, bool also_b = false);

  [[nodiscard]] int operands() const { return (of_a_ ? 1 : 0) + (of_b_ ? 1 : 0); }
  // What the kernel sees.
  [[nodiscard]] GemmShape shape() const;
  [[nodiscard]] std::size_t bytes_for(std::int64_t products, std::int64_t rows, std::int64_t cols) const;

  [[nodiscard]] std::size_t share_for_plan(std::size_t scratch_bytes) const;
  [[nodiscard]] std::size_t least_scratch_beside(std::size_t plan_bytes) const;
  // With this much there is one window, and the plan's share is at least `plan_bytes`.
  [[nodiscard]] std::size_t best_scratch_beside(std::size_t plan_bytes) const;

  // For these two, the scratch is aligned and at least the least.
  [[nodiscard]] Window window_size(std::size_t scratch_bytes, std::size_t plan_bytes) const;
  // Asks for each window's copies, and then for its product.
  void for_each_window(const Scratch& scratch, std::size_t plan_bytes,
                       const std::function<void(const Copy&)>& copy,
                       const std::function<void(const GemmProblem&)>& multiply) const;

 private:
  [[nodiscard]] std::size_t least_bytes() const;

  const GemmProblem& problem_;
  bool of_a_;
  bool of_b_;
  std::int64_t line_bytes_;
};

}  // namespace repro::core
