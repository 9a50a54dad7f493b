// Throughput and energy of contenders that take turns.
#pragma once

#include "bench/power/inputs.hpp"
#include "bench/power/rig.hpp"

namespace repro::bench::power {

struct Pace {
  int rounds = 3;
  // Each turn runs this long before its window opens, so that the clock has followed the power limit.
  double settle_seconds = 0.2;
  double window_seconds = 0.5;
};

struct Turn {
  Trace trace;
  Window window;
  std::vector<Sensors> sensors;  // at each step within the window
  bool ran_dry;
};

// With no loop, the device idles.
Turn take_turn(Loop* loop, Meter* meter, const Pace& pace);

// Rates count floating-point operations for a GEMM, and bytes for a reduction, in billions. Each is missing
// if it could not be measured.
struct Figures {
  std::optional<Spread> burst_rate;
  std::optional<Spread> sustained_rate;
  std::optional<Spread> watts;
  std::optional<Spread> joules_per_call;
  std::optional<Spread> per_joule;
  std::optional<Spread> per_joule_above_idle;
  std::optional<Spread> sm_megahertz;
  std::optional<Spread> celsius;
  std::optional<double> power_capped_share;  // of the sensors' readings
};

// `billions` is the work of one call.
Figures figures_of(std::span<const double> burst_seconds, std::span<const Turn> turns, double billions,
                   std::optional<double> idle_watts);

// The work of one call, in the unit of its rates.
double billions_in(const Kernel& kernel);

// Seconds for a call of each loop, `count` times. The device rests before each.
std::vector<std::vector<double>> time_bursts(std::span<const std::unique_ptr<Loop>> loops, int count);

// Each contender's calls on the first `rows` rows, and the output that they share.
struct Loops {
  Loops(const Rig& rig, const Inputs& inputs, std::span<const Contender> contenders, std::int64_t rows);

  support::Buffer out;
  std::vector<std::unique_ptr<Loop>> each;
};

struct Measurement {
  std::string contender;
  Figures figures;
  std::vector<Turn> turns;
};

// The order of turns reverses from round to round, so that a card that warms up favours nobody.
std::vector<Measurement> measure(const Rig& rig, const Inputs& inputs, std::span<const Contender> contenders,
                                 const Pace& pace, std::optional<double> idle_watts);

}  // namespace repro::bench::power
