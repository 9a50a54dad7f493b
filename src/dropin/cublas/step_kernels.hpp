#pragma once

#include <cuda_runtime_api.h>

#include "src/dropin/cublas/steps.hpp"

namespace repro::dropin::cublas {

cudaError_t launch(const CopyStep& step, cudaStream_t stream);
cudaError_t launch(const FinishStep& step, cudaStream_t stream);
cudaError_t launch(const ExactFinishStep& step, cudaStream_t stream);

}  // namespace repro::dropin::cublas
