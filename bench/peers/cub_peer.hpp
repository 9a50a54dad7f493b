#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

#include "repro/view.hpp"

namespace repro::bench {

// cub::DeviceReduce of x, or of its products with y if that is not null, into an f32 (f64 for f64).
cudaError_t cub_reduce(const ConstVectorView& x, const void* y, void* out, void* scratch,
                       std::size_t scratch_bytes, cudaStream_t stream);

}  // namespace repro::bench
