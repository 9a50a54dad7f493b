#include "bench/power/energy.hpp"

#include <algorithm>
#include <cmath>

namespace repro::bench::power {

std::vector<Reading> steps_of(std::span<const Reading> polls) {
  std::vector<Reading> steps;
  for (std::size_t i = 1; i < polls.size(); ++i) {
    if (polls[i].total == polls[i - 1].total) continue;
    // A counter that falls was reset, so its earlier values mean nothing now.
    if (polls[i].total < polls[i - 1].total) {
      steps.clear();
    } else {
      steps.push_back({(polls[i - 1].seconds + polls[i].seconds) / 2, polls[i].total});
    }
  }
  return steps;
}

double total_at(std::span<const Reading> readings, double seconds) {
  if (readings.empty()) return 0;
  const auto after = std::ranges::upper_bound(readings, seconds, {}, &Reading::seconds);
  if (after == readings.begin()) return readings.front().total;
  if (after == readings.end()) return readings.back().total;
  const Reading& before = after[-1];
  return std::lerp(before.total, after->total,
                   (seconds - before.seconds) / (after->seconds - before.seconds));
}

Window window_of(const Trace& trace, double settle_seconds) {
  const auto between = [&](double start, double end, std::optional<double> joules) {
    return Window{end - start, total_at(trace.calls, end) - total_at(trace.calls, start), joules};
  };
  const double work_end = trace.calls.empty() ? INFINITY : trace.calls.back().seconds;
  std::vector<Reading> steps = steps_of(trace.joules);
  std::erase_if(
      steps, [&](const Reading& step) { return step.seconds < settle_seconds || step.seconds > work_end; });
  if (steps.size() < 2) return between(settle_seconds, work_end, std::nullopt);
  return between(steps.front().seconds, steps.back().seconds, steps.back().total - steps.front().total);
}

std::optional<Spread> spread_of(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  return Spread{(values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2, values.front(),
                values.back()};
}

}  // namespace repro::bench::power
