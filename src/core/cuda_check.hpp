// CUDA's failures as the library's errors, and an owner's way to free device memory.
#pragma once

#include "src/core/cuda_scopes.hpp"
#include "src/core/fail.hpp"

namespace repro::core {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Reported here, so the caller's next check should not meet it again.
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction) {
    fail(Status::unsupported,
         "this build of repro has no code for this GPU: add its generation to REPRO_GPUS");
  }
  fail(status == cudaErrorMemoryAllocation ? Status::out_of_memory : Status::device_error, "CUDA could not ",
       action, ": ", cudaGetErrorString(status));
}

// Of the current GPU. Access to pageable memory covers the host's alone, and not another GPU's.
inline bool can_reach(const cudaPointerAttributes& pointer, bool reads_pageable_memory) {
  return pointer.devicePointer != nullptr || (reads_pageable_memory && pointer.type != cudaMemoryTypeDevice);
}

struct FreeOnDevice {
  void operator()(void* data) const {
    const CurrentContext current(context);
    const RelaxedCapture relaxed;
    cudaFree(data);
  }

  CUcontext context;
};

}  // namespace repro::core
