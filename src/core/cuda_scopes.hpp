// CUDA's per-thread state, changed for a scope and then restored.
#pragma once

#include "kernels/cuda/driver.hpp"

namespace repro::core {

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

}  // namespace repro::core
