#include "kernels/cuda/launch.hpp"

namespace repro::cuda {
namespace {

// It is compiled for the same generations as the portable kernels.
__global__ void never_launched() {}

}  // namespace

cudaError_t find_overlap(bool& can_overlap) {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, never_launched);
  can_overlap = attributes.ptxVersion >= 90;
  return status;
}

}  // namespace repro::cuda
