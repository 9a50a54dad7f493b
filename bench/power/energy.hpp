// From readings of an energy counter to watts and joules per call.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace repro::bench::power {

// A running total, such as joules or finished calls, at one moment.
struct Reading {
  double seconds;
  double total;
};

// One contender's turn. Both series share a clock, and are in order of time.
struct Trace {
  std::vector<Reading> joules;  // at each poll
  std::vector<Reading> calls;
};

struct Window {
  double seconds;
  double calls;
  std::optional<double> joules;

  [[nodiscard]] double calls_per_second() const { return calls / seconds; }
  [[nodiscard]] double watts() const { return *joules / seconds; }
  [[nodiscard]] double joules_per_call() const { return *joules / calls; }
};

// Each new value of a counter, halfway between the polls on either side of the change.
std::vector<Reading> steps_of(std::span<const Reading> polls);

// Linear between readings, and level beyond them.
double total_at(std::span<const Reading> readings, double seconds);

// From the counter's first step after `settle_seconds` to its last one. A window with other ends would gain
// or lose up to a whole step of energy. Without two such steps it spans the calls alone, and has no joules.
Window window_of(const Trace& trace, double settle_seconds);

// A figure over several rounds.
struct Spread {
  double median;
  double least;
  double greatest;

  [[nodiscard]] double half_range() const { return (greatest - least) / 2; }
};

// Nothing if there are no values.
std::optional<Spread> spread_of(std::vector<double> values);

}  // namespace repro::bench::power
