#include "bench/peers/copy_peer.hpp"

#include <algorithm>

#include "bench/harness/gpu_timing.hpp"
#include "bench/power/devices/yardsticks.hpp"

namespace repro::bench {

std::vector<Timing> time_beside_copy(const std::function<void()>& ours, const support::Buffer& memory,
                                     cudaStream_t stream) {
  const std::size_t half = memory.size() / 2;
  const auto copy = [&](int /*call*/) {
    support::check_cuda(
        cudaMemcpyAsync(memory.data() + half, memory.data(), half, cudaMemcpyDeviceToDevice, stream));
  };
  const auto copy_by_kernel = [&](int /*call*/) {
    auto* floats = reinterpret_cast<float*>(memory.data());
    const auto count = static_cast<std::int64_t>(half / sizeof(float));
    support::check_cuda(power::queue_copy(floats, floats + count, count, stream));
  };
  const std::vector<Timing> timings =
      time_in_graphs({{"repro", [&](int /*call*/) { ours(); }}, {"a copy", copy}, {"a copy", copy_by_kernel}},
                     /*calls=*/8, stream);
  return {timings[0], std::ranges::min(timings[1], timings[2], {}, &Timing::microseconds)};
}

}  // namespace repro::bench
