#include "bench/power/devices/gpu_loop.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "src/support/cuda_handles.hpp"

namespace repro::bench::power {
namespace {

using support::check_cuda;

// Long enough to hide the gap between two replays.
constexpr double kGraphSeconds = 0.002;
constexpr double kMostGraphCalls = 1024;
// The host may stall for this long, as it can while NVML holds the driver, before the GPU runs dry.
constexpr double kQueuedSeconds = 0.04;
constexpr double kMostQueuedGraphs = 32;

double seconds_between(const support::Event& start, const support::Event& end) {
  check_cuda(cudaEventSynchronize(end.get()));
  float milliseconds = 0;
  check_cuda(cudaEventElapsedTime(&milliseconds, start.get(), end.get()));
  return 1e-3 * milliseconds;
}

class GpuLoop final : public Loop {
 public:
  GpuLoop(cudaStream_t stream, const std::vector<Work>& calls) : stream_(stream) {
    const auto queue_all = [&] {
      for (const Work& call : calls) call();
    };
    calls.front()();  // A peer may load its kernel now.
    const double pass_seconds = time(queue_all);
    const auto pass_calls = static_cast<double>(calls.size());
    const auto passes =
        static_cast<int>(std::ceil(std::min(kGraphSeconds / pass_seconds, kMostGraphCalls / pass_calls)));
    graph_calls_ = passes * pass_calls;
    graph_ = support::capture(stream, [&] {
      for (int pass = 0; pass < passes; ++pass) queue_all();
    });
  }

  double burst() override {
    replay();  // so that the timed one is queued before the GPU reaches it
    return time([&] { replay(); }) / graph_calls_;
  }

  // Events count the calls by the GPU's own clock, so the host's delays do not blur them.
  Sustained sustain(const Stopwatch& clock, const std::atomic<bool>& done) override {
    const support::Event origin = support::make_event();
    record(origin);
    check_cuda(cudaEventSynchronize(origin.get()));
    const double origin_seconds = clock.seconds();
    const double graph_seconds = time([&] { replay(); });
    std::vector<support::Event> ends(static_cast<std::size_t>(
        std::clamp(std::ceil(kQueuedSeconds / graph_seconds), 3.0, kMostQueuedGraphs)));
    std::ranges::generate(ends, support::make_event);

    Sustained result{{{origin_seconds, 0}}};
    std::size_t queued = 0;
    for (std::size_t finished = 0; finished == 0 || finished < queued; ++finished) {
      for (; queued < finished + ends.size() && (queued == 0 || !done); ++queued) {
        result.ran_dry |=
            finished > 0 && cudaEventQuery(ends[(queued - 1) % ends.size()].get()) == cudaSuccess;
        replay();
        record(ends[queued % ends.size()]);
      }
      result.calls.push_back({origin_seconds + seconds_between(origin, ends[finished % ends.size()]),
                              static_cast<double>(finished + 2) * graph_calls_});
    }
    return result;
  }

 private:
  void replay() const { check_cuda(cudaGraphLaunch(graph_.get(), stream_)); }
  void record(const support::Event& event) const { check_cuda(cudaEventRecord(event.get(), stream_)); }

  [[nodiscard]] double time(const Work& queue_work) const {
    const std::array marks{support::make_event(), support::make_event()};
    record(marks[0]);
    queue_work();
    record(marks[1]);
    return seconds_between(marks[0], marks[1]);
  }

  cudaStream_t stream_;
  support::Graph graph_;
  double graph_calls_;
};

}  // namespace

std::unique_ptr<Loop> make_gpu_loop(cudaStream_t stream, const std::vector<Work>& calls) {
  return std::make_unique<GpuLoop>(stream, calls);
}

}  // namespace repro::bench::power
