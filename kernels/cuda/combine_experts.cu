// The weighted sum of each token's experts. A warp takes a run of one token's columns.
#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/ptx/grid.cuh"

namespace repro::cuda {
namespace {

constexpr int kExpertThreads = 256;
constexpr int kLaneColumns = 8;
constexpr int kWarpColumns = 32 * kLaneColumns;

// With the outputs' type known, a slot's loads are all issued before any is used.
template <DType kOutputs>
__global__ void __launch_bounds__(kExpertThreads)
    combine_experts(const __grid_constant__ ExpertsProblem given) {
  ExpertsProblem problem = given;
  problem.outputs.dtype = kOutputs;
  const std::int64_t runs = arith::ceil_div<std::int64_t>(problem.width, kWarpColumns);
  ptx::follow_earlier_grid(false);
  for (std::int64_t run = (std::int64_t{blockIdx.x} * kExpertThreads + threadIdx.x) / 32;
       run < problem.tokens * runs; run += std::int64_t{gridDim.x} * kExpertThreads / 32) {
    const std::int64_t col = run % runs * kWarpColumns + threadIdx.x % 32;
    if (col >= problem.width) continue;
    const std::int64_t count =
        min(arith::ceil_div<std::int64_t>(problem.width - col, 32), std::int64_t{kLaneColumns});
    problem.combine<kLaneColumns>(run / runs, col, 32, static_cast<int>(count));
  }
}

const void* experts_kernel(DType outputs) {
  return reinterpret_cast<const void*>(outputs == DType::bf16  ? combine_experts<DType::bf16>
                                       : outputs == DType::f16 ? combine_experts<DType::f16>
                                                               : combine_experts<DType::f32>);
}

}  // namespace

cudaError_t prepare_experts() {
  return load_kernels({experts_kernel(DType::bf16), experts_kernel(DType::f16), experts_kernel(DType::f32)});
}

cudaError_t launch_experts(const ExpertsProblem& problem, const Queue& queue) {
  const std::int64_t runs = problem.tokens * arith::ceil_div<std::int64_t>(problem.width, kWarpColumns);
  return launch_kernel(experts_kernel(problem.outputs.dtype), &problem,
                       striding_over(32 * runs, kExpertThreads), queue);
}

}  // namespace repro::cuda
