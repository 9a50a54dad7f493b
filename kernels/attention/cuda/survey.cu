// Reads each query's mask and bias once, to find which of its keys they leave.
#include "kernels/attention/cuda/work.cuh"
#include "kernels/ptx/grid.cuh"

namespace repro::cuda {
namespace {

// Combines a value of every thread of the block, for all of them. Combining a result with `neutral` keeps it.
template <class Value, class Combine>
__device__ __forceinline__ Value over_block(Value value, Value neutral, const Combine& combine) {
  __shared__ Value of_warps[32];
  const auto over_warp = [&combine](Value own) {
#pragma unroll
    for (int bit = 1; bit < 32; bit *= 2) own = combine(own, __shfl_xor_sync(kWholeWarp, own, bit));
    return own;
  };
  value = over_warp(value);
  if (blockDim.x == 32) return value;
  __syncthreads();
  if (lane_index() == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  return over_warp(threadIdx.x % 32 < blockDim.x / 32 ? of_warps[lane_index()] : neutral);
}

__global__ void __launch_bounds__(1024) survey_masks(const __grid_constant__ AttentionParams params) {
  const AttentionProblem& problem = params.problem;
  ptx::follow_earlier_grid(false);
  if (params.scratch.tiles_taken != nullptr && blockIdx.x == 0 && threadIdx.x == 0)
    *params.scratch.tiles_taken = 0;
  if (!problem.is_masked()) return;
  const TokenTile tile = find_tile(problem, params.grid, static_cast<int>(blockIdx.x));
  if (tile.first >= tile.end) return;

  const arith::MaskRow row(problem, tile.sequence, tile.first, tile.first_head);
  const int limit = arith::key_limit(problem, tile.sequence, tile.first);
  const int own_key = tile.first + tile.sequence.diagonal;
  const auto for_each_key = [limit](const auto& visit) {
#pragma unroll 8
    for (auto key = static_cast<int>(threadIdx.x); key < limit; key += static_cast<int>(blockDim.x))
      visit(key);
  };
  Unmasked found{INT_MAX, 0, 0, 0, 0, false};
  const auto note = [&](int key, bool unmasked) {
    found.origin = min(found.origin, unmasked ? key : INT_MAX);
    found.end = unmasked ? key + 1 : found.end;
    found.count += unmasked ? 1 : 0;
    found.before_own += unmasked && key < own_key ? 1 : 0;
  };
  if (problem.bias.data == nullptr) {
    const auto* mask = static_cast<const std::int8_t*>(problem.mask.data) + row.mask_start;
    for_each_key([&](int key) { note(key, mask[key * problem.mask.element_stride] != 0); });
  } else {
    float greatest = -INFINITY;
    for_each_key([&](int key) {
      greatest = fmaxf(greatest, row.mask_allows(key) ? row.bias<float>(key) : -INFINITY);
    });
    found.greatest_bias = over_block(greatest, -INFINITY, [](float x, float y) { return fmaxf(x, y); });
    for_each_key([&](int key) {
      const bool unmasked = row.is_unmasked(key, found.greatest_bias);
      note(key, unmasked);
      // A tiny f64 would round to zero.
      found.is_biased |= unmasked && (problem.bias.dtype == DType::f64 || row.bias<float>(key) != 0);
    });
    found.is_biased = __syncthreads_or(found.is_biased) != 0;
  }
  const auto sum = [](int x, int y) { return x + y; };
  found.end = over_block(found.end, 0, [](int x, int y) { return max(x, y); });
  found.origin = min(over_block(found.origin, INT_MAX, [](int x, int y) { return min(x, y); }), found.end);
  found.count = over_block(found.count, 0, sum);
  found.before_own = over_block(found.before_own, 0, sum);
  if (threadIdx.x == 0)
    params.scratch.unmasked[survey_index(problem, tile.sequence, tile.first, tile.first_head)] = found;
}

}  // namespace

cudaError_t prepare_survey() { return load_kernels({reinterpret_cast<const void*>(survey_masks)}); }

cudaError_t launch_survey(AttentionParams params, const Queue& queue) {
  params.grid = mask_rows(params.problem);
  const int rows = params.problem.is_masked() ? params.grid.count() : 1;
  if (rows == 0) return cudaSuccess;
  // As many threads for each row as it takes to fill the GPU.
  int threads = 32;
  while (threads < 1024 && threads < params.problem.most_keys && rows < params.plan.sms * 2048 / threads)
    threads *= 2;
  return launch_kernel(reinterpret_cast<const void*>(survey_masks), &params, {rows, threads}, queue);
}

}  // namespace repro::cuda
