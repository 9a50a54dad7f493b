// An exact GEMM's way back from the int8 tensor cores.
#include <algorithm>

#include "kernels/cuda/alignment.hpp"
#include "kernels/gemm/cuda/exact/lines.cuh"

namespace repro::cuda {
namespace {

constexpr int kThreads = 128;
// A thread takes the residues of this many neighbouring outputs as one word.
constexpr int kOutputs = 4;
// Moduli are taken this many at a time. Those past the count have no weight.
constexpr int kBatch = 4;

struct ReconstructionParams {
  GemmProblem problem;
  int chunks;
  int blocks_across;
  int block_lines;
  double fraction_error;
  ResidueOperand a;
  ResidueOperand b;
  ResidueProducts products;
  Doubts doubts;
  arith::ResidueBasis basis;
};

// The scales of the rows that a product reads.
__device__ __forceinline__ const arith::RowScale* scales_for(const ResidueOperand& residues,
                                                             const Operand& operand, std::int64_t product) {
  return residues.scales + (residues.matrices == 1 ? 0 : product / operand.repeat * residues.rows);
}

// Calls visit(word, weight) for each plane. A chunk's loads are all issued before any is used.
template <class Word>
__device__ __forceinline__ void for_each_residue(const ReconstructionParams& params, std::int64_t line,
                                                 std::int64_t col, const auto& visit) {
  const arith::ResidueBasis& basis = params.basis;
  const auto plane_bytes = static_cast<std::uint32_t>(output_lines(params.problem) * params.products.pitch);
  const std::uint32_t step = plane_bytes * params.chunks;
  const std::uint8_t* source = params.products.sums + line * params.products.pitch + col;
#pragma unroll 1
  for (int chunk = 0; chunk < params.chunks; ++chunk, source += plane_bytes) {
    std::uint32_t words[arith::kMaxModuli];
#pragma unroll
    for (int first = 0; first < arith::kMaxModuli; first += kBatch) {
      if (first >= basis.count) break;
#pragma unroll
      for (int i = first; i < first + kBatch; ++i)
        words[i] =
            i < basis.count ? __ldcs(reinterpret_cast<const Word*>(source + std::uint64_t{step} * i)) : 0;
    }
#pragma unroll
    for (int first = 0; first < arith::kMaxModuli; first += kBatch) {
      if (first >= basis.count) break;
#pragma unroll
      for (int i = first; i < first + kBatch; ++i) visit(words[i], basis.weights[i]);
    }
  }
}

__device__ __forceinline__ void finish_by_all_words(const ReconstructionParams& params,
                                                    const OutputLine& place, std::int64_t line,
                                                    std::int64_t col) {
  const GemmProblem& problem = params.problem;
  const arith::RowScale of_row = scales_for(params.a, problem.a, place.product)[place.row];
  const arith::RowScale of_col = scales_for(params.b, problem.b, place.product)[col];
  arith::ResidueSum sum;
  for_each_residue<std::uint8_t>(
      params, line, col,
      [&](std::uint32_t residue, const arith::ResidueWeight& weight) { sum.add(residue, weight); });
  store_or_doubt(exact_output_at(problem.out.at(place.product), place.row, col),
                 sum.enclose(params.basis, of_row, of_col), params.doubts, line * problem.out.cols + col);
}

// Calls visit(place, line, col) for this thread's columns in each of the block's lines.
__device__ __forceinline__ void for_each_line(const ReconstructionParams& params, const auto& visit) {
  const std::int64_t col = (blockIdx.x % params.blocks_across * kThreads + threadIdx.x) * kOutputs;
  const std::int64_t first = blockIdx.x / params.blocks_across * params.block_lines;
  const std::int64_t end = min(first + params.block_lines, output_lines(params.problem));
  ptx::follow_earlier_grid(false);
#pragma unroll 1
  for (std::int64_t line = first; line < end; ++line) {
    const OutputLine place(params.problem, line);
    if (place.product >= 0 && col < params.problem.out.cols) visit(place, line, col);
  }
}

// Returns false if the outputs do not lie as one aligned piece.
template <class Bits>
__device__ __forceinline__ bool store_together(const Bits (&bits)[kOutputs], void* first,
                                               std::int64_t col_stride) {
  struct alignas(sizeof bits < kPieceBytes ? sizeof bits : kPieceBytes) Piece {
    Bits bits[kOutputs];
  };
  if (col_stride != 1 || reinterpret_cast<std::uintptr_t>(first) % alignof(Piece) != 0) return false;
  *static_cast<Piece*>(first) = {bits[0], bits[1], bits[2], bits[3]};
  return true;
}

template <DType kOutput>
__global__ void __launch_bounds__(kThreads, kOutput == DType::f64 ? 4 : 5)
    reconstruct(const __grid_constant__ ReconstructionParams params) {
  const GemmProblem& problem = params.problem;
  arith::RowScale of_cols[kOutputs];
  std::int64_t product_held = -1;
  for_each_line(params, [&](const OutputLine& place, std::int64_t line, std::int64_t col) {
    const auto count = static_cast<int>(min(problem.out.cols - col, std::int64_t{kOutputs}));
    if (place.product != product_held) {
      product_held = place.product;
      const arith::RowScale* scales = scales_for(params.b, problem.b, place.product) + col;
#pragma unroll
      for (int i = 0; i < kOutputs; ++i) of_cols[i] = scales[min(i, count - 1)];
    }
    const arith::RowScale of_row = scales_for(params.a, problem.a, place.product)[place.row];
    std::conditional_t<kOutput == DType::f64, arith::FineResidueFraction, arith::ResidueFraction>
        sums[kOutputs];
    for_each_residue<std::uint32_t>(params, line, col,
                                    [&](std::uint32_t word, const arith::ResidueWeight& weight) {
#pragma unroll
                                      for (int i = 0; i < kOutputs; ++i)
                                        sums[i].add(__byte_perm(word, 0, 0x4440 + i), weight);
                                    });

    Output out = problem.out.at(place.product);
    out.c.dtype = kOutput;
    const ReduceOutput first = exact_output_at(out, place.row, col);
    // The outputs along the line are its rows.
    ReduceOutput results = first;
    results.results.row_stride = out.c.col_stride;
    results.bias.row_stride = out.bias.col_stride;
    detail::BitsOf<kOutput> bits[kOutputs];
    unsigned decided = 0;
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) {
      const auto sum = sums[i].enclose(params.basis, params.fraction_error, of_row, of_cols[i]);
      std::uint64_t rounded = 0;
      if (results.decide(results.scale_part(min(i, count - 1), sum, true), rounded)) decided |= 1 << i;
      bits[i] = rounded;
    }
    const unsigned own = (1 << count) - 1;
    decided &= own;
    if (decided == (1 << kOutputs) - 1 && store_together(bits, first.results.data, out.c.col_stride)) return;
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) {
      if ((decided >> i & 1) != 0) results.store(i, bits[i]);
    }
    for (unsigned left = own & ~decided; left != 0; left &= left - 1)
      finish_by_all_words(params, place, line, col + __ffs(static_cast<int>(left)) - 1);
  });
}

const void* reconstruction_kernel(DType output) {
  return reinterpret_cast<const void*>(output == DType::f16    ? reconstruct<DType::f16>
                                       : output == DType::bf16 ? reconstruct<DType::bf16>
                                       : output == DType::f32  ? reconstruct<DType::f32>
                                                               : reconstruct<DType::f64>);
}

}  // namespace

cudaError_t prepare_reconstruction() {
  return load_kernels({reconstruction_kernel(DType::f16), reconstruction_kernel(DType::bf16),
                       reconstruction_kernel(DType::f32), reconstruction_kernel(DType::f64)});
}

cudaError_t launch_reconstruction(const GemmProblem& problem, const arith::ResidueBasis& basis,
                                  const ResiduePlanes& planes, const ResidueOperand& a,
                                  const ResidueOperand& b, const ResidueProducts& products,
                                  const Doubts& doubts, const Queue& queue) {
  // Enough to even out the load. More lines to a block share the reading of the columns' scales.
  constexpr std::int64_t kBlocks = 4096;
  const DType output = problem.out.c.dtype;
  const std::int64_t lines = output_lines(problem);
  const auto across = arith::ceil_div<std::int64_t>(problem.out.cols, kThreads * kOutputs);
  const auto block_lines = std::clamp<std::int64_t>(lines * across / kBlocks, 1, 16);
  const auto error_of =
      output == DType::f64 ? arith::FineResidueFraction::error_of : arith::ResidueFraction::error_of;
  const ReconstructionParams params{problem,
                                    planes.chunks,
                                    static_cast<int>(across),
                                    static_cast<int>(block_lines),
                                    error_of(basis, basis.count * planes.chunks),
                                    a,
                                    b,
                                    products,
                                    doubts,
                                    basis};
  return launch_kernel(reconstruction_kernel(output), &params,
                       {static_cast<int>(across * arith::ceil_div(lines, block_lines)), kThreads}, queue);
}

}  // namespace repro::cuda
