// Loading and launching any kernel.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <initializer_list>

namespace repro::cuda {

struct Queue {
  cudaStream_t stream = nullptr;
  // Lets a kernel start while the stream's earlier one ends. Only code built for sm_90 or later waits for it.
  bool overlap = false;
};

struct LaunchShape {
  int blocks = 1;
  int threads = 1;
  int shared_bytes = 0;
  int cluster_size = 1;
  int layers = 1;  // of blocks, along y
};

// For a kernel whose threads stride through `items`.
LaunchShape striding_over(std::int64_t items, int threads);

// Whether this build's code for the current device waits for the stream's earlier kernel, so that it may
// overlap.
cudaError_t find_overlap(bool& can_overlap);

// Loads kernels, and lets them ask for so much dynamic shared memory.
cudaError_t load_kernels(std::initializer_list<const void*> kernels, int shared_bytes = 0);

// Launches a kernel that has one parameter.
cudaError_t launch_kernel(const void* kernel, const void* parameter, const LaunchShape& shape,
                          const Queue& queue);

}  // namespace repro::cuda
