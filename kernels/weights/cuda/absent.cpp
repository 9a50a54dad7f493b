// Takes the place of Hopper's kernels in a build for other GPUs.
#include "kernels/weights/cuda/params.hpp"

namespace repro::cuda {

cudaError_t prepare_hopper_weights(int /*shared_bytes_per_block*/) { return cudaErrorNoKernelImageForDevice; }
cudaError_t launch_hopper_weights(const WeightsParams& /*params*/, const Queue& /*queue*/) {
  return cudaErrorNoKernelImageForDevice;
}

cudaError_t prepare_weights_relay(int /*shared_bytes_per_block*/) { return cudaErrorNoKernelImageForDevice; }
cudaError_t launch_weights_relay(const WeightsParams& /*params*/, const Queue& /*queue*/) {
  return cudaErrorNoKernelImageForDevice;
}

cudaError_t prepare_wide_blocks(int /*shared_bytes_per_block*/) { return cudaErrorNoKernelImageForDevice; }
cudaError_t launch_wide_blocks(const WeightsParams& /*params*/, const Queue& /*queue*/) {
  return cudaErrorNoKernelImageForDevice;
}

}  // namespace repro::cuda
