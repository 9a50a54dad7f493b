#include "bench/peers/copy_peer.hpp"

#include <algorithm>

#include "bench/harness/gpu_timing.hpp"
#include "bench/power/devices/yardsticks.hpp"

namespace repro::bench {

std::vector<Timing> time_beside_copy(const std::function<void()>& ours, const support::Buffer& memory,
                                     cudaStream_t stream) {
  constexpr int kCalls = 8;
  const std::size_t half = memory.size() / 2;
  const auto copy = [&] {
    support::check_cuda(
        cudaMemcpyAsync(memory.data() + half, memory.data(), half, cudaMemcpyDeviceToDevice, stream));
  };
  const auto copy_by_kernel = [&] {
    auto* floats = reinterpret_cast<float*>(memory.data());
    const auto count = static_cast<std::int64_t>(half / sizeof(float));
    support::check_cuda(power::queue_copy(floats, floats + count, count, stream));
  };
  std::vector<support::Graph> graphs;
  for (const auto& work : std::initializer_list<std::function<void()>>{ours, copy, copy_by_kernel}) {
    graphs.push_back(support::capture(stream, [&] {
      for (int call = 0; call < kCalls; ++call) work();
    }));
  }
  const std::vector<double> times = median_microseconds(graphs, stream, 9);
  return {{"repro", times[0] / kCalls}, {"a copy", std::min(times[1], times[2]) / kCalls}};
}

}  // namespace repro::bench
