// The host's entry to the GPU kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <initializer_list>

#include "kernels/cuda/gemm_plan.hpp"
#include "kernels/experts_problem.hpp"
#include "kernels/problem.hpp"

namespace repro::cuda {

struct Queue {
  cudaStream_t stream = nullptr;
  // Lets a kernel start while the stream's earlier one ends. Only code built for sm_90 or later waits for it.
  bool overlap = false;
};

// These load the kernels onto the current device, so that no later call has to.
cudaError_t prepare_sm90(int shared_bytes_per_block);
cudaError_t prepare_sm80(int shared_bytes_per_block);
cudaError_t prepare_pack();
cudaError_t prepare_experts();
cudaError_t prepare_combine(bool& waits_for_earlier_grid);

// Clusters of `size` blocks that the current device runs at once, with one block to an SM.
cudaError_t count_resident_clusters(int size, int shared_bytes_per_block, int& clusters);

// These get the problem as the plan turned it.
cudaError_t launch_sm90(const GemmProblem& problem, const GemmPlan& plan, void* spill, const Queue& queue);
cudaError_t launch_sm80(const GemmProblem& problem, const GemmPlan& plan, void* spill, const Queue& queue);

// Finishes the tree of each product, over its `parts` dense row-major matrices of sums.
cudaError_t launch_combine(const void* sums, int parts, const GemmProblem& problem, const Queue& queue);

// For a problem with no k, whose sums are all +0.
cudaError_t launch_epilogue(const GemmProblem& problem, const Queue& queue);

// Copies `matrices` of `rows` by `k` elements to a k-major operand, whose lines are a multiple of 32 bytes.
cudaError_t launch_pack(const Operand& source, const Operand& target, std::int64_t matrices,
                        std::int64_t rows, std::int64_t k, const Queue& queue);

cudaError_t launch_experts(const ExpertsProblem& problem, const Queue& queue);

// Queues a whole GEMM with k > 0 and no operand that needs packing. `scratch` is 16-byte aligned and as large
// as the plan needs.
cudaError_t launch_gemm(const GemmProblem& problem, const GemmPlan& plan, void* scratch, const Queue& queue);

struct LaunchShape {
  int blocks = 1;
  int threads = 1;
  int shared_bytes = 0;
  int cluster_size = 1;
  int layers = 1;  // of blocks, along y
};

// For a kernel whose threads stride through `items`.
LaunchShape striding_over(std::int64_t items, int threads);

// Loads kernels that have no dynamic shared memory.
cudaError_t load_kernels(std::initializer_list<const void*> kernels);

// Launches a kernel that has one parameter.
cudaError_t launch_kernel(const void* kernel, const void* parameter, const LaunchShape& shape,
                          const Queue& queue);

}  // namespace repro::cuda
