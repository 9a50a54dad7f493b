// Plain kernels to measure others by. Their pointers are aligned to 16 bytes.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace repro::bench::power {

// The usual fast sum: each warp adds its part to `out` by atomicAdd, in whatever order they finish.
cudaError_t queue_atomic_sum(const float* x, std::int64_t count, float* out, cudaStream_t stream);

// y = x and y += x / 2, for a multiple of 4 elements. In a graph, cudaMemcpyAsync is a fifth slower.
cudaError_t queue_copy(const float* x, float* y, std::int64_t count, cudaStream_t stream);
cudaError_t queue_axpy(const float* x, float* y, std::int64_t count, cudaStream_t stream);

cudaError_t queue_empty_kernel(cudaStream_t stream);

}  // namespace repro::bench::power
