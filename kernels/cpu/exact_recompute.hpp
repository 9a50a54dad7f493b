// The outputs of an exact GEMM that its first try left in doubt: as dots in two words, and then in integers.
#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_memory.hpp"
#include "kernels/cpu/tiling.hpp"

namespace repro::cpu {

// It gathers outputs, so that they share the work of laying out their lines.
class Recomputer {
 public:
  // With room for any tile of the problem.
  Recomputer(const Tiling& tiling, const Target& target, Pieces& memory);

  // All are of one tile, until `flush` has stored them.
  void add(const GemmProblem& tile, int row, int col);
  void flush(const GemmProblem& tile);

 private:
  struct Pending {
    int row;
    int col;
    arith::Enclosure sum;
  };

  const Target& target_;
  int capacity_;
  int count_ = 0;
  Pending* pending_;
  double* a_lines_;
  double* b_lines_;
};

}  // namespace repro::cpu
