// Throughput and energy of contenders that take turns.
#pragma once

#include "bench/power/checks/accuracy.hpp"
#include "bench/power/checks/bits.hpp"
#include "bench/power/turn.hpp"

namespace repro::bench::power {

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

// Each contender's calls on the first `rows` rows of every copy, and the output that they share.
struct Loops {
  Loops(const Rig& rig, const Inputs& inputs, std::span<const Contender> contenders, std::int64_t rows);

  support::Buffer out;
  std::vector<std::unique_ptr<Loop>> each;
};

// Ours over the peer's, round by round, so that both had the same temperature. Above 1, ours is better.
struct Ratios {
  std::optional<Spread> speed;
  std::optional<Spread> energy;
};

struct Measurement {
  std::string contender;
  Figures figures;
  std::vector<Turn> turns;
  std::optional<Ratios> ratios = std::nullopt;  // of a peer
  std::optional<Accuracy> accuracy = std::nullopt;
  std::optional<BitChecks> bits = std::nullopt;
};

Ratios ratios_of(const Measurement& ours, const Measurement& peer);

class Measurer {
 public:
  explicit Measurer(const Rig& rig) : rig_(rig), turns_(rig.meter.get()) {}

  // Later figures above idle use the median.
  std::optional<Spread> measure_idle_watts(const Pace& pace);

  void rest() const { turns_.rest(); }

  // Ours comes first. The order of turns reverses from round to round, so that a card that warms up favours
  // nobody. Bursts mean little unless the device has had a rest.
  std::vector<Measurement> measure(const Inputs& inputs, std::span<const Contender> contenders,
                                   const Pace& pace, int bursts);

 private:
  const Rig& rig_;
  TurnTaker turns_;
  std::optional<double> idle_watts_;
};

}  // namespace repro::bench::power
