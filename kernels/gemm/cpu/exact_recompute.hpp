// The outputs of an exact GEMM that its first try left in doubt: as dots in two words, and then in integers.
#pragma once

#include "kernels/arith/enclosure.hpp"
#include "kernels/cpu/thread_memory.hpp"
#include "kernels/gemm/cpu/exact_kernels.hpp"
#include "kernels/gemm/cpu/tiling.hpp"

namespace repro::cpu {

// It gathers outputs, so that they share the work of laying out their lines.
class Recomputer {
 public:
  // With room for any tile of the problem.
  Recomputer(const Tiling& tiling, Target target, Pieces& memory);

  // All are of one tile, until `flush` has stored them.
  void add(const GemmProblem& tile, int row, int col);
  void flush(const GemmProblem& tile);

 private:
  struct Pending {
    int row;
    int col;
    arith::Enclosure sum;
  };

  Target target_;
  int capacity_;
  int count_ = 0;
  Pending* pending_;
  double* a_lines_;
  double* b_lines_;
};

}  // namespace repro::cpu
