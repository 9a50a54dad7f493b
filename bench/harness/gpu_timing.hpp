#pragma once

#include <vector>

#include "bench/harness/report.hpp"
#include "src/core/scratch_sizes.hpp"
#include "src/support/buffer.hpp"
#include "src/support/cuda_handles.hpp"

namespace repro::bench {

inline constexpr int kReplays = 9;

// A context with a stream and a scratch of its own. A report gets a note on the GPU, and one if launches do
// not overlap.
struct TimedGpu {
  TimedGpu(bool overlap_launches, Report* report, std::size_t scratch_bytes = core::kDefaultScratchBytes);

  // Before any call. Hopper then takes the kernels of the other generations.
  void forgo_wgmma() const;

  support::Stream stream;
  support::Buffer scratch;
  Context context;
};

// Waits for `end`.
double seconds_between(const support::Event& start, const support::Event& end);

struct GpuContender {
  std::string name;
  std::function<void(int call)> queue;
};

// Each one's median time for a call, in a graph of `calls` of them, after one replay to warm up. The graphs
// take turns, in an order that rotates, so that they meet the same clocks and temperature. All replays are
// queued at once, which hides the host's time.
std::vector<Timing> time_in_graphs(const std::vector<GpuContender>& contenders, int calls,
                                   cudaStream_t stream, int replays = kReplays);

}  // namespace repro::bench
