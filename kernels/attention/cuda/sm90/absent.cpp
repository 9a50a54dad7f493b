// Takes the place of Hopper's kernels in a build for other GPUs.
#include "kernels/attention/cuda/params.hpp"

namespace repro::cuda {

cudaError_t prepare_hopper_attention() { return cudaErrorNoKernelImageForDevice; }
cudaError_t prepare_hopper_backward() { return cudaErrorNoKernelImageForDevice; }
cudaError_t launch_hopper_attention(AttentionParams /*params*/, const Queue& /*queue*/) {
  return cudaErrorNoKernelImageForDevice;
}
cudaError_t launch_hopper_backward(BackwardParams /*params*/, const Queue& /*queue*/) {
  return cudaErrorNoKernelImageForDevice;
}

}  // namespace repro::cuda
