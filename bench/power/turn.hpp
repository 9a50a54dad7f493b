// One contender's spell of sustained work, with the meter watched.
#pragma once

#include "bench/power/devices/rig.hpp"

namespace repro::bench::power {

struct Pace {
  int rounds = 2;
  double settle_seconds = 0.1;  // of work, before the window opens
  double window_seconds = 0.4;
};

// A GPU limits its mean power over the last second. So after a rest it exceeds the limit for most of a
// second, and then swings about it, by up to a quarter, with that period. This pace waits out the first and
// averages the second. `rest_seconds` is the time since the device last worked at its limit.
Pace pace_at_power_limit(Pace pace, double rest_seconds);

struct Turn {
  Trace trace;
  double settle_seconds;
  Window window;
  std::vector<Sensors> sensors;  // at each step within the window
  bool ran_dry;
};

class TurnTaker {
 public:
  // The meter may be null.
  explicit TurnTaker(Meter* meter) : meter_(meter) {}

  // With no loop, the device idles. The turn grows longer if the device is at its power limit, or just was.
  Turn take(Loop* loop, const Pace& pace);

  // Returns once the power limit has forgotten the turns so far.
  void rest() const;

 private:
  void watch(const Stopwatch& clock, Pace pace, Turn& turn) const;
  [[nodiscard]] bool is_at_limit(const Window& window) const;

  Meter* meter_;
  std::optional<Stopwatch> since_limit_;
};

}  // namespace repro::bench::power
