// The kernels of an exact GEMM, besides the int8 one. Each takes one window of the problem.
#pragma once

#include "kernels/arith/residues.hpp"
#include "kernels/gemm/cuda/common/launch.hpp"
#include "kernels/gemm/cuda/exact/tiles.hpp"

namespace repro::cuda {

// K is cut into chunks that an i32 can sum. Each modulus in turn has a plane for each chunk.
struct ResiduePlanes {
  int chunks;
  int depth;  // of a chunk, with the zeros that fill it: a multiple of 128
};

// For each plane, a line of residues for each row of each matrix.
struct ResidueOperand {
  std::int8_t* residues;
  arith::RowScale* scales;
  std::int64_t matrices;
  std::int64_t rows;
};

// The outputs that a first way left in doubt, numbered by line and then by column.
struct Doubts {
  std::uint32_t* count;
  std::uint32_t* outputs;
};

// For each plane, a line of sums for each of the `output_lines`, modulo the plane's modulus.
struct ResidueProducts {
  std::uint8_t* sums;
  std::int64_t pitch;
};

cudaError_t prepare_residues();
cudaError_t prepare_reconstruction();
cudaError_t prepare_f64_cores();
cudaError_t prepare_exact_dots();

// Unlike a memset, a kernel lets its neighbours overlap.
cudaError_t launch_clear(const Doubts& doubts, const Queue& queue);

cudaError_t launch_residues(const Operand& source, std::int64_t k, const arith::ResidueBasis& basis,
                            const ResiduePlanes& planes, const ResidueOperand& target, const Queue& queue);

// These two store each output that they decide, and add the others to the list.
cudaError_t launch_on_f64_cores(const GemmProblem& problem, const Doubts& doubts, const Queue& queue);
cudaError_t launch_reconstruction(const GemmProblem& problem, const arith::ResidueBasis& basis,
                                  const ResiduePlanes& planes, const ResidueOperand& a,
                                  const ResidueOperand& b, const ResidueProducts& products,
                                  const Doubts& doubts, const Queue& queue);

// Computes the listed outputs from the inputs themselves, or all of them if there is no list. `recomputed`,
// unless null, counts those that a first way left in doubt.
cudaError_t launch_exact_dots(const GemmProblem& problem, const Doubts& doubts, std::uint64_t* recomputed,
                              int sms, const Queue& queue);

}  // namespace repro::cuda
