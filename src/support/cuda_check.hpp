#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace repro::support {

inline void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA failed: ") + cudaGetErrorString(status));
  }
}

}  // namespace repro::support
