// CUDA's failures as the library's errors, its per-thread state for a scope, and an owner's way to free
// memory.
#pragma once

#include "kernels/cuda/driver.hpp"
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

// Restoring by cudaSetDevice would start up GPU 0 for a thread that had never chosen a device.
class CurrentContext {
 public:
  explicit CurrentContext(CUcontext context) : context_(context) {
    cuda::driver().get_current_context(&callers_);
    if (callers_ != context_) cuda::driver().set_current_context(context_);
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() {
    if (callers_ != context_) cuda::driver().set_current_context(callers_);
  }

 private:
  CUcontext context_;
  CUcontext callers_ = nullptr;
};

// Allocating and freeing would otherwise break a graph capture that any thread has under way.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

struct FreeOnDevice {
  void operator()(void* data) const {
    const CurrentContext current(context);
    const RelaxedCapture relaxed;
    cudaFree(data);
  }

  CUcontext context;
};

}  // namespace repro::core
