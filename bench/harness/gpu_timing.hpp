#pragma once

#include <vector>

#include "bench/harness/gpu_settings.hpp"
#include "bench/harness/report.hpp"
#include "repro/context.hpp"
#include "src/support/cuda_handles.hpp"

namespace repro::bench {

// Throws the library's message, which says more than CUDA's, if there is no GPU.
support::Stream first_stream();

// The report gets a note on its GPU.
Context timed_context(cudaStream_t stream, const GpuSettings& settings, Report& report);

// The median time of each graph, after one replay to warm up. The graphs take turns, in an order that
// rotates, so that they meet the same clocks and temperature. All replays are queued at once, which hides the
// host's time.
std::vector<double> median_microseconds(const std::vector<support::Graph>& graphs, cudaStream_t stream,
                                        int replays);

}  // namespace repro::bench
