#include "kernels/attention/cache_rules.hpp"
#include "kernels/attention/cuda/params.hpp"
#include "kernels/cuda/divisor.hpp"
#include "kernels/cuda/elements.cuh"
#include "kernels/ptx/grid.cuh"

namespace repro::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kRunLength = 8;

struct CacheParams {
  CacheProblem problem;
  Divisor runs_in_head[2];
  bool copies_runs[2];  // whole, into a 16-bit type, with no scale
};

__device__ __forceinline__ void copy_run(const CacheProblem::Part& part, std::int64_t from, std::int64_t to) {
  using Floats = Elements<float, kRunLength>;
  Floats values;
  if (part.source.dtype == DType::f32) {
    values = *reinterpret_cast<const Floats*>(static_cast<const float*>(part.source.data) + from);
  } else {
    const auto pairs = *reinterpret_cast<const Halves<kRunLength>*>(
        static_cast<const std::uint16_t*>(part.source.data) + from);
    values = part.source.dtype == DType::bf16 ? widen_halves<DType::bf16, kRunLength>(pairs)
                                              : widen_halves<DType::f16, kRunLength>(pairs);
  }
  *reinterpret_cast<Halves<kRunLength>*>(static_cast<std::uint16_t*>(part.cache.data) + to) =
      Halves<kRunLength>::from([&](int i) {
        return part.cache.dtype == DType::bf16 ? ptx::pack_bf16(values.at[2 * i], values.at[2 * i + 1])
                                               : ptx::pack_f16(values.at[2 * i], values.at[2 * i + 1]);
      });
}

// A block takes one token at a time, and a thread a run of one head.
__global__ void __launch_bounds__(kThreads) write_to_cache(const __grid_constant__ CacheParams params) {
  const CacheProblem& problem = params.problem;
  const CacheProblem::Part& part = problem.parts[blockIdx.y];
  const Divisor runs = params.runs_in_head[blockIdx.y];
  ptx::follow_earlier_grid(false);
  for (std::int64_t token = blockIdx.x; token < problem.batch * problem.tokens; token += gridDim.x) {
    const int slot = problem.slots[token];
    const std::int64_t batch = token < problem.tokens ? 0 : token / problem.tokens;
    if (slot < 0 || slot / problem.page_size >= problem.pages) continue;
    for (std::uint32_t run = threadIdx.x; run < problem.heads * runs.value(); run += kThreads) {
      const std::uint32_t head = runs.quotient(run);
      const auto first = static_cast<int>(run - head * runs.value()) * kRunLength;
      const std::int64_t from = part.source.index(batch, token - batch * problem.tokens, head);
      const std::int64_t to = part.cache.index(slot / problem.page_size, slot % problem.page_size, head);
      if (params.copies_runs[blockIdx.y]) {
        copy_run(part, from + first, to + first);
        continue;
      }
      for (int column = first; column < min(first + kRunLength, part.width); ++column)
        arith::copy_to_cache(part, from + column * part.source.element_stride,
                             to + column * part.cache.element_stride);
    }
  }
}

bool copies_runs(const CacheProblem::Part& part) {
  return part.scale == 1 && arith::is_half(part.cache.dtype) &&
         (arith::is_half(part.source.dtype) || part.source.dtype == DType::f32) && part.width > 0 &&
         part.width % kRunLength == 0 && has_aligned_heads(part.source, part.width) &&
         has_aligned_heads(part.cache, part.width);
}

}  // namespace

cudaError_t prepare_cache_write() { return load_kernels({reinterpret_cast<const void*>(write_to_cache)}); }

cudaError_t launch_cache_write(const CacheProblem& problem, const Queue& queue) {
  const std::int64_t tokens = problem.batch * problem.tokens;
  if (tokens == 0 || problem.heads == 0) return cudaSuccess;
  CacheParams params{problem, {}, {}};
  for (int i = 0; i < 2; ++i) {
    params.runs_in_head[i] = Divisor(std::max(arith::ceil_div(problem.parts[i].width, kRunLength), 1));
    params.copies_runs[i] = copies_runs(problem.parts[i]);
  }
  LaunchShape shape = striding_over(tokens * kThreads, kThreads);
  shape.layers = problem.parts[1].width > 0 ? 2 : 1;
  return launch_kernel(reinterpret_cast<const void*>(write_to_cache), &params, shape, queue);
}

}  // namespace repro::cuda
