// Q8_0 rows. A thread quantises one block, or dequantises one value.
#include "kernels/ptx/grid.cuh"
#include "kernels/q8_0/cuda/launch.hpp"

namespace repro::cuda {
namespace {

constexpr int kQ8Threads = 128;

__global__ void __launch_bounds__(kQ8Threads)
    quantise_blocks(const __grid_constant__ QuantiseProblem problem) {
  const std::int64_t in_row = problem.width / kQ8Values;
  ptx::follow_earlier_grid(false);
  for (std::int64_t number = std::int64_t{blockIdx.x} * kQ8Threads + threadIdx.x;
       number < problem.rows * in_row; number += std::int64_t{gridDim.x} * kQ8Threads) {
    const std::int64_t row = number / in_row;
    const std::int64_t block = number - row * in_row;
    std::uint8_t* const blocks = problem.blocks_for(row);
    if (blocks == nullptr) continue;
    float values[kQ8Values];
#pragma unroll
    for (int i = 0; i < kQ8Values; ++i)
      values[i] =
          arith::load_element(problem.x.data, problem.x.dtype, problem.x.index(row, block * kQ8Values + i));
    quantise_q8_block(values, blocks + block * kQ8Bytes);
  }
}

__global__ void __launch_bounds__(kQ8Threads)
    dequantise_values(const __grid_constant__ DequantiseProblem problem) {
  ptx::follow_earlier_grid(false);
  for (std::int64_t number = std::int64_t{blockIdx.x} * kQ8Threads + threadIdx.x;
       number < problem.rows * problem.width; number += std::int64_t{gridDim.x} * kQ8Threads) {
    const std::int64_t row = number / problem.width;
    const std::int64_t col = number - row * problem.width;
    const std::uint8_t* const block = problem.block_at(row, col);
    arith::store_element(problem.out.data, problem.out.dtype, problem.out.index(row, col),
                         q8_scale(block) * q8_code(block, col % kQ8Values));
  }
}

}  // namespace

cudaError_t prepare_q8_0() {
  return load_kernels(
      {reinterpret_cast<const void*>(quantise_blocks), reinterpret_cast<const void*>(dequantise_values)});
}

cudaError_t launch_quantise(const QuantiseProblem& problem, const Queue& queue) {
  return launch_kernel(reinterpret_cast<const void*>(quantise_blocks), &problem,
                       striding_over(problem.rows * problem.width / kQ8Values, kQ8Threads), queue);
}

cudaError_t launch_dequantise(const DequantiseProblem& problem, const Queue& queue) {
  return launch_kernel(reinterpret_cast<const void*>(dequantise_values), &problem,
                       striding_over(problem.rows * problem.width, kQ8Threads), queue);
}

}  // namespace repro::cuda
