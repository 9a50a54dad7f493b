// The host's entry to the kernels of an ordered GEMM.
#pragma once

#include "kernels/cuda/launch.hpp"
#include "kernels/gemm/cuda/common/plan.hpp"

namespace repro::cuda {

// These load the kernels onto the current device, so that no later call has to.
cudaError_t prepare_sm90(int shared_bytes_per_block);
cudaError_t prepare_portable(int shared_bytes_per_block);
cudaError_t prepare_pack();
cudaError_t prepare_finishing();

// Clusters of `size` blocks that the stream's SMs run at once, with one block to each.
cudaError_t count_resident_clusters(int size, int shared_bytes_per_block, cudaStream_t stream, int& clusters);

// These get the problem as the plan turned it.
cudaError_t launch_sm90(const GemmProblem& problem, const GemmPlan& plan, void* spill, const Queue& queue);
cudaError_t launch_portable(const GemmProblem& problem, const GemmPlan& plan, void* spill,
                            const Queue& queue);

// Finishes the tree of each product, over its `parts` dense row-major matrices of sums.
cudaError_t launch_finish_parts(const void* sums, int parts, const GemmProblem& problem, const Queue& queue);

// For a problem with no k, whose sums are all +0.
cudaError_t launch_epilogue(const GemmProblem& problem, const Queue& queue);

// Copies `matrices` of `rows` by `k` elements to a k-major operand, whose lines are a multiple of 32 bytes.
cudaError_t launch_pack(const Operand& source, const Operand& target, std::int64_t matrices,
                        std::int64_t rows, std::int64_t k, const Queue& queue);

// Queues a whole GEMM with k > 0 and no operand that needs packing. `scratch` is 16-byte aligned and as large
// as the plan needs.
cudaError_t launch_gemm(const GemmProblem& problem, const GemmPlan& plan, void* scratch, const Queue& queue);

}  // namespace repro::cuda
