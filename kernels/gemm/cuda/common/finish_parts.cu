// The top of the split tree, and the epilogue, for sums that several blocks left in scratch, or for none.
#include "kernels/arith/pairwise_sum.hpp"
#include "kernels/gemm/cuda/common/launch.hpp"
#include "kernels/ptx/grid.cuh"

namespace repro::cuda {
namespace {

constexpr int kThreads = 256;

struct CombineParams {
  const void* sums;
  int parts;
  GemmProblem problem;
};

// The tree over kParts parts. Those past `count` are +0.
template <int kParts, class Real>
__device__ __forceinline__ Real subtree(const Real* first, std::int64_t stride, int count) {
  if constexpr (kParts == 1) {
    return count > 0 ? *first : 0;
  } else {
    constexpr int kHalf = kParts / 2;
    if (kParts > 8 && count <= kHalf) return subtree<kHalf>(first, stride, count);
    return subtree<kHalf>(first, stride, count) +
           subtree<kHalf>(first + kHalf * stride, stride, count - kHalf);
  }
}

constexpr int kPartsAtOnce = 32;
constexpr int kUpperLevels = std::bit_width<unsigned>(kMaxParts / kPartsAtOnce);

// Takes kPartsAtOnce parts at a time, so that their loads overlap.
template <class Real>
__device__ __forceinline__ Real tree(const Real* first, std::int64_t stride, int count) {
  if (count <= kPartsAtOnce) return subtree<kPartsAtOnce>(first, stride, count);
  arith::PairwiseSum<Real, kUpperLevels> sum;
  int subtrees = 0;
#pragma unroll 1
  for (int part = 0; part < count; part += kPartsAtOnce) {
    sum.add(subtrees++, subtree<kPartsAtOnce>(first + part * stride, stride, count - part));
  }
  return sum.root(subtrees);
}

// Each layer of blocks takes one product.
template <class Real>
__global__ void __launch_bounds__(kThreads) combine_parts(const __grid_constant__ CombineParams params) {
  const Output& out = params.problem.out;
  const std::int64_t outputs = out.rows * out.cols;
  const Real* sums = static_cast<const Real*>(params.sums) + outputs * params.parts * blockIdx.y;
  std::int64_t index = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  std::int64_t row = index / out.cols;
  ptx::follow_earlier_grid(true);
  const auto finish = [&](const GemmProblem& product) {
    while (index < outputs) {
      product.finish(row, index - row * out.cols, tree(sums + index, outputs, params.parts));
      index += std::int64_t{gridDim.x} * kThreads;
      if (index < outputs) row = index / out.cols;
    }
  };
  // Finding a product takes divisions, which a small dense one would notice.
  if (gridDim.y == 1 && out.batch.pointers == nullptr) return finish(params.problem);
  finish(params.problem.at(blockIdx.y));
}

// Each layer of blocks takes some of the products.
__global__ void __launch_bounds__(kThreads) finish_zeros(const __grid_constant__ GemmProblem problem) {
  ptx::wait_for_earlier_grid();
  const Groups& groups = problem.groups;
  const std::int64_t cols = problem.out.cols;
  std::int64_t begin = 0;
  std::int64_t end = groups.exist() ? 0 : problem.out.rows;
  for (std::int64_t product = blockIdx.y, group = 0; product < problem.products; product += gridDim.y) {
    for (; groups.exist() && group <= product; ++group) {
      begin = end;
      end = groups.end_of(group, begin, problem.out.rows);
    }
    const GemmProblem one = problem.at(product);
    for (std::int64_t index = begin * cols + std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
         index < end * cols; index += std::int64_t{gridDim.x} * kThreads) {
      if (problem.family == Family::f64) {
        one.finish(index / cols, index % cols, 0.0);
      } else {
        one.finish(index / cols, index % cols, 0.0F);
      }
    }
  }
}

const void* combine_kernel(Family family) {
  return reinterpret_cast<const void*>(family == Family::f64 ? combine_parts<double> : combine_parts<float>);
}

}  // namespace

cudaError_t prepare_finishing() {
  return load_kernels({reinterpret_cast<const void*>(finish_zeros), combine_kernel(Family::f32),
                       combine_kernel(Family::f64)});
}

cudaError_t launch_finish_parts(const void* sums, int parts, const GemmProblem& problem, const Queue& queue) {
  const CombineParams params{sums, parts, problem};
  LaunchShape shape = striding_over(problem.out.rows * problem.out.cols, kThreads);
  shape.layers = static_cast<int>(problem.products);
  return launch_kernel(combine_kernel(problem.family), &params, shape, queue);
}

cudaError_t launch_epilogue(const GemmProblem& problem, const Queue& queue) {
  constexpr std::int64_t kMaxLayers = 1024;
  const std::int64_t layers = problem.products < kMaxLayers ? problem.products : kMaxLayers;
  const std::int64_t outputs = problem.out.rows * problem.out.cols;
  LaunchShape shape =
      striding_over(problem.groups.exist() ? arith::ceil_div(outputs, layers) : outputs, kThreads);
  shape.layers = static_cast<int>(layers);
  return launch_kernel(reinterpret_cast<const void*>(finish_zeros), &problem, shape, queue);
}

}  // namespace repro::cuda
