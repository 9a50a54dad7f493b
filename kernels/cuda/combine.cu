// The top of the split tree, and the epilogue, for sums that several blocks left in scratch.
#include <algorithm>

#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/ptx/grid.cuh"

namespace repro::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kMaxBlocks = 1 << 16;

struct CombineParams {
  const float* sums;
  int parts;
  Output out;
};

// The tree over kLeaves parts. Those past `count` are +0.
template <int kLeaves>
__device__ __forceinline__ float subtree(const float* first, std::int64_t stride, int count) {
  if constexpr (kLeaves == 1) {
    return count > 0 ? *first : 0.0F;
  } else {
    constexpr int kHalf = kLeaves / 2;
    if (kLeaves > 8 && count <= kHalf) return subtree<kHalf>(first, stride, count);
    return subtree<kHalf>(first, stride, count) +
           subtree<kHalf>(first + kHalf * stride, stride, count - kHalf);
  }
}

__global__ void __launch_bounds__(kThreads) combine_parts(const __grid_constant__ CombineParams params) {
  const std::int64_t outputs = params.out.rows * params.out.cols;
  std::int64_t index = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  std::int64_t row = index / params.out.cols;
  // The kernel that makes the parts has already waited for whatever came before the call.
  if (params.parts > 0) ptx::let_next_grid_start();
  ptx::wait_for_earlier_grid();
  while (index < outputs) {
    params.out.finish(row, index - row * params.out.cols,
                      subtree<kMaxParts>(params.sums + index, outputs, params.parts));
    index += std::int64_t{gridDim.x} * kThreads;
    if (index < outputs) row = index / params.out.cols;
  }
}

}  // namespace

cudaError_t prepare_combine(bool& waits_for_earlier_grid) {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, combine_parts);
  waits_for_earlier_grid = attributes.ptxVersion >= 90;
  return status;
}

cudaError_t launch_combine(const float* sums, int parts, const Output& out, const Queue& queue) {
  CombineParams params{sums, parts, out};
  const auto blocks =
      std::min<std::int64_t>(arith::ceil_div<std::int64_t>(out.rows * out.cols, kThreads), kMaxBlocks);
  return launch_kernel(reinterpret_cast<const void*>(combine_parts), &params,
                       {static_cast<int>(blocks), kThreads}, queue);
}

}  // namespace repro::cuda
