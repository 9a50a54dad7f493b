#include "kernels/attention/cache_rules.hpp"
#include "kernels/attention/cuda/params.hpp"
#include "kernels/ptx/grid.cuh"

namespace repro::cuda {
namespace {

constexpr int kThreads = 256;

// A warp takes one head of one token at a time.
__global__ void __launch_bounds__(kThreads) write_to_cache(const __grid_constant__ CacheProblem problem) {
  ptx::follow_earlier_grid(false);
  const CacheProblem::Part& part = problem.parts[blockIdx.y];
  const std::int64_t lines = problem.batch * problem.tokens * problem.heads;
  const std::int64_t warps = std::int64_t{gridDim.x} * (kThreads / 32);
  for (std::int64_t line = (blockIdx.x * kThreads + threadIdx.x) / 32; line < lines; line += warps) {
    const std::int64_t token = line / problem.heads;
    const std::int64_t head = line % problem.heads;
    const int slot = problem.slots[token];
    if (slot < 0 || slot / problem.page_size >= problem.pages) continue;
    const std::int64_t from = part.source.index(token / problem.tokens, token % problem.tokens, head);
    const std::int64_t to = part.cache.index(slot / problem.page_size, slot % problem.page_size, head);
#pragma unroll 4
    for (auto column = static_cast<int>(threadIdx.x % 32); column < part.width; column += 32) {
      arith::copy_to_cache(part, from + column * part.source.element_stride,
                           to + column * part.cache.element_stride);
    }
  }
}

}  // namespace

cudaError_t prepare_cache_write() { return load_kernels({reinterpret_cast<const void*>(write_to_cache)}); }

cudaError_t launch_cache_write(const CacheProblem& problem, const Queue& queue) {
  const std::int64_t lines = problem.batch * problem.tokens * problem.heads;
  if (lines == 0) return cudaSuccess;
  LaunchShape shape = striding_over(32 * lines, kThreads);
  shape.layers = 2;
  return launch_kernel(reinterpret_cast<const void*>(write_to_cache), &problem, shape, queue);
}

}  // namespace repro::cuda
