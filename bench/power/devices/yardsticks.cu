#include <algorithm>

#include "bench/power/devices/yardsticks.hpp"

namespace repro::bench::power {
namespace {

constexpr int kYardstickThreads = 256;
constexpr int kMostAtomicBlocks = 2048;

__device__ std::int64_t thread_in_grid() {
  return std::int64_t{blockIdx.x} * kYardstickThreads + threadIdx.x;
}

__global__ void atomic_sum(const float* __restrict__ x, std::int64_t count, float* out) {
  const std::int64_t quads = count / 4;
  float sum = thread_in_grid() < count % 4 ? x[4 * quads + thread_in_grid()] : 0;
#pragma unroll 4
  for (std::int64_t i = thread_in_grid(); i < quads; i += std::int64_t{gridDim.x} * kYardstickThreads) {
    const float4 quad = reinterpret_cast<const float4*>(x)[i];
    sum += (quad.x + quad.y) + (quad.z + quad.w);
  }
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0U, sum, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(out, sum);
}

__global__ void plain_copy(const float4* __restrict__ x, float4* __restrict__ y, std::int64_t quads) {
  if (thread_in_grid() < quads) y[thread_in_grid()] = x[thread_in_grid()];
}

__global__ void half_axpy(const float4* __restrict__ x, float4* __restrict__ y, std::int64_t quads) {
  const std::int64_t i = thread_in_grid();
  if (i >= quads) return;
  const float4 from = x[i];
  const float4 to = y[i];
  y[i] = {fmaf(0.5F, from.x, to.x), fmaf(0.5F, from.y, to.y), fmaf(0.5F, from.z, to.z),
          fmaf(0.5F, from.w, to.w)};
}

__global__ void empty_kernel() {}

int blocks_for_quads(std::int64_t count) { return static_cast<int>(count / 4 / kYardstickThreads + 1); }

cudaError_t queue_on_quads(void (*kernel)(const float4*, float4*, std::int64_t), const float* x, float* y,
                           std::int64_t count, cudaStream_t stream) {
  kernel<<<blocks_for_quads(count), kYardstickThreads, 0, stream>>>(reinterpret_cast<const float4*>(x),
                                                                    reinterpret_cast<float4*>(y), count / 4);
  return cudaGetLastError();
}

}  // namespace

cudaError_t queue_atomic_sum(const float* x, std::int64_t count, float* out, cudaStream_t stream) {
  const cudaError_t status = cudaMemsetAsync(out, 0, sizeof(float), stream);
  if (status != cudaSuccess) return status;
  const int blocks = std::min(blocks_for_quads(count), kMostAtomicBlocks);
  atomic_sum<<<blocks, kYardstickThreads, 0, stream>>>(x, count, out);
  return cudaGetLastError();
}

cudaError_t queue_copy(const float* x, float* y, std::int64_t count, cudaStream_t stream) {
  return queue_on_quads(plain_copy, x, y, count, stream);
}

cudaError_t queue_axpy(const float* x, float* y, std::int64_t count, cudaStream_t stream) {
  return queue_on_quads(half_axpy, x, y, count, stream);
}

cudaError_t queue_empty_kernel(cudaStream_t stream) {
  empty_kernel<<<1, 1, 0, stream>>>();
  return cudaGetLastError();
}

}  // namespace repro::bench::power
