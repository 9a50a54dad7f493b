#pragma once

#include <cuda_runtime_api.h>

#include "bench/power/devices/rig.hpp"

namespace repro::bench::power {

// Replays of a graph of the calls, which must queue their work on `stream`.
std::unique_ptr<Loop> make_gpu_loop(cudaStream_t stream, const std::vector<Work>& calls);

}  // namespace repro::bench::power
