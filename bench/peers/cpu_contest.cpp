#include "bench/peers/cpu_contest.hpp"

#include <thread>

#include "bench/harness/timing.hpp"

namespace repro::bench {

CpuContest::CpuContest(int threads, Report& report) : context(Context::cpu({.threads = threads})) {
  report.note("cpu", context.description());
  try {
    report.note("openblas", openblas.emplace(threads).configuration());
  } catch (const MissingPeer& error) {
    report.note("openblas", error.note());
  }
}

std::vector<Timing> time_in_turns(const std::vector<CpuContender>& contenders, int calls) {
  std::vector<std::vector<double>> times(contenders.size());
  for (std::size_t turn = 0; turn < 3 * contenders.size(); ++turn) {
    const std::size_t whose = turn % contenders.size();
    // The last contender's threads spin for a while before they sleep.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
    while (std::chrono::steady_clock::now() < end) {
      times[whose].push_back(wall_microseconds([&] {
        for (int call = 0; call < calls; ++call) contenders[whose].call();
      }));
    }
  }
  std::vector<Timing> timings(contenders.size());
  for (std::size_t i = 0; i < timings.size(); ++i)
    timings[i] = {contenders[i].name, median(times[i]) / calls};
  return timings;
}

}  // namespace repro::bench
