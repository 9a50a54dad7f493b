#pragma once

#include "bench/harness/report.hpp"
#include "src/support/buffer.hpp"
#include "src/support/cuda_handles.hpp"

namespace repro::bench {

// Ours, and the faster of CUDA's copy and a kernel's. They copy one half of `memory` to the other.
std::vector<Timing> time_beside_copy(const std::function<void()>& ours, const support::Buffer& memory,
                                     cudaStream_t stream);

}  // namespace repro::bench
