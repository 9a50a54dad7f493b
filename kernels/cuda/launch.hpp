// The host's entry to the GPU kernels.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/gemm_plan.hpp"
#include "kernels/problem.hpp"

namespace repro::cuda {

struct Queue {
  cudaStream_t stream = nullptr;
  // Lets a kernel start while the stream's earlier one ends. Only code built for sm_90 or later waits for it.
  bool overlap = false;
};

// What both GEMM kernels get: the problem as the plan turned it, writing either c or its parts' sums.
struct KernelArguments {
  GemmProblem problem;
  std::int64_t part_stride = 0;  // elements between the outputs of two parts
  void* spill = nullptr;
};

// These load the kernels onto the current device, so that no later call has to.
cudaError_t prepare_sm90(int shared_bytes_per_block);
cudaError_t prepare_sm80();
cudaError_t prepare_combine(bool& waits_for_earlier_grid);

// Clusters of `size` blocks that the current device runs at once, with one block to an SM.
cudaError_t count_resident_clusters(int size, int shared_bytes_per_block, int& clusters);

cudaError_t launch_sm90(const KernelArguments& arguments, const GemmPlan& plan, const Queue& queue);
cudaError_t launch_sm80(const KernelArguments& arguments, const GemmPlan& plan, const Queue& queue);

// Finishes the tree over `parts` dense row-major matrices of sums. With none, every sum is +0.
cudaError_t launch_combine(const float* sums, int parts, const Output& out, const Queue& queue);

// Queues a whole GEMM with k > 0. `scratch` is 16-byte aligned and as large as the plan needs.
cudaError_t launch_gemm(const GemmProblem& problem, const GemmPlan& plan, void* scratch, const Queue& queue);

struct LaunchShape {
  int blocks = 1;
  int threads = 1;
  int shared_bytes = 0;
  int cluster_size = 1;
  int layers = 1;  // of blocks, along y
};

// Launches a kernel that has one parameter.
cudaError_t launch_kernel(const void* kernel, void* parameter, const LaunchShape& shape, const Queue& queue);

}  // namespace repro::cuda
