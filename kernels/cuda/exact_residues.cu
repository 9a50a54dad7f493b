// An exact GEMM's way to the int8 tensor cores and back.
#include <algorithm>

#include "kernels/cuda/exact_lines.cuh"

namespace repro::cuda {
namespace {

constexpr int kMostLineThreads = 256;
constexpr int kLaneElements = 8;

// A block takes a line.
LaunchShape shape_for_lines(std::int64_t lines, std::int64_t thread_steps) {
  return {static_cast<int>(std::min<std::int64_t>(lines, 1 << 20)),
          static_cast<int>(
              std::min<std::int64_t>(arith::round_up<std::int64_t>(thread_steps, 32), kMostLineThreads))};
}

// An upper bound on the sum of the threads' values, for each of them.
__device__ __forceinline__ double add_up_in_block(double value) {
  __shared__ double of_warps[kMostLineThreads / 32];
  for (int distance = 16; distance > 0; distance /= 2)
    value = arith::add_up(value, __shfl_xor_sync(~0U, value, distance));
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  double total = 0;
  for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) total = arith::add_up(total, of_warps[warp]);
  return total;
}

struct ResidueParams {
  Operand source;
  std::int64_t k;
  ResiduePlanes planes;
  ResidueOperand target;
  arith::ResidueBasis basis;
};

__device__ __forceinline__ double norm_of(const InputRow& row) {
  double square = 0;
  for (std::int64_t k = threadIdx.x; k < row.length; k += kLaneElements * blockDim.x) {
    double values[kLaneElements];
    row.load(values, k, static_cast<int>(blockDim.x));
    for (const double value : values) square = arith::fma_up(value, value, square);
  }
  return arith::root_up(add_up_in_block(square));
}

template <int kWords>
__global__ void __launch_bounds__(kMostLineThreads)
    make_residues(const __grid_constant__ ResidueParams params) {
  constexpr int kRun = 4;
  const ResidueOperand& target = params.target;
  const std::int64_t lines = target.matrices * target.rows;
  const int depth = params.planes.depth;
  ptx::follow_earlier_grid(false);
  for (std::int64_t line = blockIdx.x; line < lines; line += gridDim.x) {
    const InputRow row(params.source, line / target.rows, line % target.rows, params.k);
    const double norm = norm_of(row);
    const double scale = arith::scale_for(norm, params.basis.norm_limit);
    double dropped_square = 0;
    for (std::int64_t chunk = 0; chunk < params.planes.chunks; ++chunk) {
      for (auto k = static_cast<int>(kRun * threadIdx.x); k < depth;
           k += static_cast<int>(kRun * blockDim.x)) {
        double values[kRun];
        row.load(values, chunk * depth + k, 1);
        arith::RowInteger<kWords> integers[kRun];
#pragma unroll
        for (int i = 0; i < kRun; ++i) integers[i] = {values[i], scale, dropped_square};
        std::int8_t* run = target.residues + (chunk * params.basis.count * lines + line) * depth + k;
#pragma unroll 4
        for (int index = 0; index < params.basis.count; ++index, run += lines * depth) {
          std::uint32_t bytes = 0;
#pragma unroll
          for (int i = kRun - 1; i >= 0; --i)
            bytes = bytes * 256 + integers[i].shifted_residue(params.basis.moduli[index]);
          *reinterpret_cast<std::uint32_t*>(run) = bytes ^ 0x80808080;
        }
      }
    }
    const double dropped_norm = arith::root_up(add_up_in_block(dropped_square));
    if (threadIdx.x == 0) target.scales[line] = {1 / scale, norm * scale, dropped_norm};
  }
}

struct ReconstructionParams {
  GemmProblem problem;
  int chunks;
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

template <int kWords>
__global__ void __launch_bounds__(kMostLineThreads)
    reconstruct(const __grid_constant__ ReconstructionParams params) {
  constexpr int kBatch = 4;
  const GemmProblem& problem = params.problem;
  const arith::ResidueBasis& basis = params.basis;
  const std::int64_t lines = output_lines(problem);
  const std::int64_t plane_stride = lines * params.products.pitch;
  ptx::follow_earlier_grid(false);
  for (std::int64_t line = blockIdx.x; line < lines; line += gridDim.x) {
    const OutputLine place(problem, line);
    if (place.product < 0) continue;
    const Output out = problem.out.at(place.product);
    const arith::RowScale of_a = scales_for(params.a, problem.a, place.product)[place.row];
    const arith::RowScale* of_b = scales_for(params.b, problem.b, place.product);
    for (std::int64_t col = threadIdx.x; col < out.cols; col += blockDim.x) {
      const arith::RowScale of_col = of_b[col];
      arith::ResidueSum<kWords> sum;
      const std::int32_t* source = params.products.sums + line * params.products.pitch + col;
      for (int chunk = 0; chunk < params.chunks; ++chunk, source += basis.count * plane_stride) {
        // Moduli past the count have no weight.
        constexpr int kMost = kWords == 3 ? arith::kMaxModuli : 8 * kWords;
        std::int32_t sums[kMost];
#pragma unroll
        for (int i = 0; i < kMost; ++i) sums[i] = i < basis.count ? __ldcs(source + i * plane_stride) : 0;
#pragma unroll
        for (int i = 0; i < kMost; ++i) {
          if (i / kBatch * kBatch < basis.count) sum.add(sums[i], basis.moduli[i]);
        }
      }
      const ReduceOutput result = exact_output_at(out, place.row, col);
      std::uint64_t bits = 0;
      if (result.decide(result.scale_part(0, sum.enclose(basis, of_a, of_col), true), bits)) {
        result.store(0, bits);
      } else {
        params.doubts.outputs[atomicAdd(params.doubts.count, 1)] = line * out.cols + col;
      }
    }
  }
}

const void* residues_kernel(int words) {
  return reinterpret_cast<const void*>(words == 1   ? make_residues<1>
                                       : words == 2 ? make_residues<2>
                                                    : make_residues<3>);
}

const void* reconstruction_kernel(int words) {
  return reinterpret_cast<const void*>(words == 1   ? reconstruct<1>
                                       : words == 2 ? reconstruct<2>
                                                    : reconstruct<3>);
}

}  // namespace

cudaError_t prepare_residues() {
  return load_kernels({residues_kernel(1), residues_kernel(2), residues_kernel(3), reconstruction_kernel(1),
                       reconstruction_kernel(2), reconstruction_kernel(3)});
}

cudaError_t launch_residues(const Operand& source, std::int64_t k, const arith::ResidueBasis& basis,
                            const ResiduePlanes& planes, const ResidueOperand& target, const Queue& queue) {
  const ResidueParams params{source, k, planes, target, basis};
  return launch_kernel(residues_kernel(arith::integer_words(basis.count)), &params,
                       shape_for_lines(target.matrices * target.rows, planes.depth / kLaneElements), queue);
}

cudaError_t launch_reconstruction(const GemmProblem& problem, const arith::ResidueBasis& basis,
                                  const ResiduePlanes& planes, const ResidueOperand& a,
                                  const ResidueOperand& b, const ResidueProducts& products,
                                  const Doubts& doubts, const Queue& queue) {
  const cudaError_t status = cudaMemsetAsync(doubts.count, 0, sizeof *doubts.count, queue.stream);
  if (status != cudaSuccess) return status;
  const ReconstructionParams params{problem, planes.chunks, a, b, products, doubts, basis};
  return launch_kernel(reconstruction_kernel(arith::integer_words(basis.count)), &params,
                       shape_for_lines(output_lines(problem), problem.out.cols), {queue.stream, false});
}

}  // namespace repro::cuda
