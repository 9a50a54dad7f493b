#include "bench/peers/cpu_contest.hpp"

#include <thread>

namespace repro::bench {

CpuContest::CpuContest(int threads, Report& report) : context(Context::cpu({.threads = threads})) {
  report.note("cpu", context.description());
  report.note("openblas", version_or_note([&] { return openblas.emplace(threads).configuration(); }));
}

std::vector<Timing> time_in_turns(const std::vector<CpuContender>& contenders, int calls) {
  std::vector<std::vector<double>> times(contenders.size());
  for (std::size_t turn = 0; turn < 3 * contenders.size(); ++turn) {
    const std::size_t whose = turn % contenders.size();
    // The last contender's threads spin for a while before they sleep.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    for (const Stopwatch clock; clock.seconds() < 0.1;) {
      times[whose].push_back(wall_microseconds([&] {
        for (int call = 0; call < calls; ++call) contenders[whose].call();
      }));
    }
  }
  return median_timings(contenders, times, calls);
}

}  // namespace repro::bench
