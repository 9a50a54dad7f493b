// Cutting a GEMM into windows, so that copies of their operands fit the scratch.
#pragma once

#include <functional>

#include "kernels/gemm/problem.hpp"

namespace repro::core {

// The different matrices that this many products read.
std::int64_t matrices_for(const Operand& operand, std::int64_t products);

// The sizes that `fits` depends on.
struct Cuts {
  bool products;
  bool rows;
  bool cols;
};

// Halves those until the window fits, or they are all 1.
Window largest_window(const GemmProblem& problem, const Cuts& cuts,
                      const std::function<bool(const Window&)>& fits);

// Which rows of an operand its copy holds.
class HeldRows {
 public:
  // Returns whether they are other ones than before, and so must be copied.
  bool move_to(const Operand& operand, std::int64_t product, std::int64_t row);

 private:
  std::int64_t matrix_ = -1;
  std::int64_t row_ = 0;
};

// Windows of this size, or less at the edges. Columns change fastest.
void for_each_window(const GemmProblem& problem, const Window& size,
                     const std::function<void(const Window&)>& visit);

}  // namespace repro::core
