// The driver's functions that we need. They are looked up at run time, so that programs start with no driver.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace repro::cuda {

struct Driver {
  cudaError_t status = cudaSuccess;  // the functions are set if this is success
  decltype(&cuCtxGetCurrent) get_current_context = nullptr;
  decltype(&cuCtxSetCurrent) set_current_context = nullptr;
  decltype(&cuCtxGetId) get_context_id = nullptr;
  decltype(&cuTensorMapEncodeTiled) encode_tensor_map = nullptr;
  // Null before CUDA 12.4's driver, which brought green contexts.
  decltype(&cuStreamGetGreenCtx) get_green_context = nullptr;
  decltype(&cuGreenCtxGetDevResource) get_green_resource = nullptr;
};

const Driver& driver();

}  // namespace repro::cuda
