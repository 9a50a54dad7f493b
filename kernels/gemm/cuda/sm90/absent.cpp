// Takes the place of Hopper's kernels in a build for other GPUs.
#include "kernels/gemm/cuda/exact/launch.hpp"
#include "kernels/gemm/cuda/sm90/params.hpp"

namespace repro::cuda {

constexpr cudaError_t kAbsent = cudaErrorNoKernelImageForDevice;

TileKernels hopper_kernels_for(int /*tile*/) { return {}; }
cudaError_t prepare_sm90(int /*shared_bytes_per_block*/) { return kAbsent; }
cudaError_t prepare_f64_cores() { return kAbsent; }
cudaError_t count_resident_clusters(int /*size*/, int /*shared_bytes_per_block*/, cudaStream_t /*stream*/,
                                    int& /*clusters*/) {
  return kAbsent;
}
cudaError_t launch_sm90(const GemmProblem& /*problem*/, const GemmPlan& /*plan*/, void* /*spill*/,
                        const Queue& /*queue*/) {
  return kAbsent;
}
cudaError_t launch_on_f64_cores(const GemmProblem& /*problem*/, const Doubts& /*doubts*/,
                                const Queue& /*queue*/) {
  return kAbsent;
}

}  // namespace repro::cuda
