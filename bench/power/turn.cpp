#include "bench/power/turn.hpp"

#include <algorithm>
#include <cmath>
#include <future>

namespace repro::bench::power {
namespace {

constexpr double kLimitPeriodSeconds = 1;

}  // namespace

Pace pace_at_power_limit(Pace pace, double rest_seconds) {
  constexpr double kHandOverSeconds = 0.05;
  const double settle_periods = rest_seconds < kHandOverSeconds ? 0.3 : 1;
  pace.settle_seconds = std::max(pace.settle_seconds, settle_periods * kLimitPeriodSeconds);
  pace.window_seconds = std::ceil(pace.window_seconds / kLimitPeriodSeconds) * kLimitPeriodSeconds;
  return pace;
}

Turn TurnTaker::take(Loop* loop, const Pace& pace) {
  Turn turn{};
  turn.settle_seconds = pace.settle_seconds;
  const Stopwatch clock;
  std::atomic<bool> done = false;
  // On its own thread, so that a slow reading never keeps work from the device.
  auto watcher = std::async(std::launch::async, [&] {
    const auto set = [](std::atomic<bool>* flag) { *flag = true; };
    const std::unique_ptr<std::atomic<bool>, decltype(set)> set_on_exit(&done);
    if (meter_ == nullptr) return sleep_seconds(pace.settle_seconds + pace.window_seconds);
    watch(clock, pace, turn);
  });
  const Sustained sustained = loop != nullptr ? loop->sustain(clock, done) : Sustained{};
  watcher.get();
  turn.trace.calls = sustained.calls;
  turn.ran_dry = sustained.ran_dry;
  turn.window = window_of(turn.trace, turn.settle_seconds);
  if (is_at_limit(turn.window)) since_limit_.emplace();
  return turn;
}

void TurnTaker::rest() const {
  if (since_limit_) sleep_seconds(kLimitPeriodSeconds - since_limit_->seconds());
}

// Polls until a step closes the window. It gives up on a counter that is stuck.
void TurnTaker::watch(const Stopwatch& clock, Pace pace, Turn& turn) const {
  constexpr double kPatienceSeconds = 1;
  // Steps come a little early or late, and one more would lengthen the window by a tenth of a second.
  constexpr double kSlackSeconds = 0.03;
  const double rest_seconds = since_limit_ ? since_limit_->seconds() : INFINITY;
  if (rest_seconds < kLimitPeriodSeconds) pace = pace_at_power_limit(pace, rest_seconds);

  std::vector<Reading>& polls = turn.trace.joules;
  std::vector<Reading> steps;  // within the window, as are the sensors' readings
  while (clock.seconds() < pace.settle_seconds + pace.window_seconds + kPatienceSeconds) {
    sleep_seconds(meter_->poll_seconds());
    const double asked = clock.seconds();
    const std::optional<double> joules = meter_->joules();
    if (!joules) continue;
    polls.push_back({(asked + clock.seconds()) / 2, *joules});
    const std::vector<Reading> step = steps_of(std::span(polls).last(std::min<std::size_t>(polls.size(), 2)));
    if (step.empty() || step[0].seconds < pace.settle_seconds) continue;
    steps.push_back(step[0]);
    // Just after a step, where the time that this takes cannot hide the next.
    turn.sensors.push_back(meter_->sensors());

    const auto is_complete = [&] {
      return steps.size() > 1 &&
             steps.back().seconds - steps[0].seconds >= pace.window_seconds - kSlackSeconds;
    };
    if (!is_complete()) continue;
    if (is_at_limit(window_of(turn.trace, pace.settle_seconds)))
      pace = pace_at_power_limit(pace, rest_seconds);
    const auto early =
        std::ranges::lower_bound(steps, pace.settle_seconds, {}, &Reading::seconds) - steps.begin();
    steps.erase(steps.begin(), steps.begin() + early);
    turn.sensors.erase(turn.sensors.begin(), turn.sensors.begin() + early);
    if (is_complete()) break;
  }
  turn.settle_seconds = pace.settle_seconds;
}

bool TurnTaker::is_at_limit(const Window& window) const {
  constexpr double kNearly = 0.95;
  return window.joules && meter_->limit_watts && window.watts() >= kNearly * *meter_->limit_watts;
}

}  // namespace repro::bench::power
