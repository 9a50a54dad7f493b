#include "bench/power/measure.hpp"

#include <algorithm>

namespace repro::bench::power {
namespace {

template <class Value>
std::optional<double> mean_reading(std::span<const Sensors> readings,
                                   std::optional<Value> Sensors::* sensor) {
  double sum = 0;
  int count = 0;
  for (const Sensors& reading : readings) {
    sum += (reading.*sensor).value_or(0);
    count += (reading.*sensor).has_value() ? 1 : 0;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

std::size_t largest_output(const Inputs& inputs, std::span<const Contender> contenders, std::int64_t rows) {
  std::size_t bytes = 0;
  for (const Contender& contender : contenders) bytes = std::max(bytes, inputs.output_bytes(contender, rows));
  return bytes;
}

std::size_t whose_turn(int round, std::size_t place, std::size_t count) {
  return round % 2 == 0 ? place : count - 1 - place;
}

}  // namespace

Figures figures_of(std::span<const double> burst_seconds, std::span<const Turn> turns, double billions,
                   std::optional<double> idle_watts) {
  using Figure = std::optional<double>;
  const auto over_turns = [&](const std::function<Figure(const Turn&)>& figure) {
    std::vector<double> values;
    for (const Turn& turn : turns) {
      if (const Figure value = figure(turn)) values.push_back(*value);
    }
    return spread_of(values);
  };
  const auto over_metered = [&](const std::function<Figure(const Window&)>& figure) {
    return over_turns(
        [&](const Turn& turn) { return turn.window.joules ? figure(turn.window) : std::nullopt; });
  };
  std::vector<double> burst_rates;
  for (const double seconds : burst_seconds) burst_rates.push_back(billions / seconds);
  std::vector<Sensors> all_sensors;
  for (const Turn& turn : turns)
    all_sensors.insert(all_sensors.end(), turn.sensors.begin(), turn.sensors.end());

  return {
      spread_of(burst_rates),
      over_turns([&](const Turn& turn) { return billions * turn.window.calls_per_second(); }),
      over_metered(&Window::watts),
      over_metered(&Window::joules_per_call),
      over_metered([&](const Window& window) { return billions / window.joules_per_call(); }),
      over_metered([&](const Window& window) -> Figure {
        if (!idle_watts || window.watts() <= *idle_watts) return std::nullopt;
        return billions * window.calls_per_second() / (window.watts() - *idle_watts);
      }),
      over_turns([](const Turn& turn) { return mean_reading(turn.sensors, &Sensors::sm_megahertz); }),
      over_turns([](const Turn& turn) { return mean_reading(turn.sensors, &Sensors::celsius); }),
      mean_reading(all_sensors, &Sensors::power_capped),
  };
}

Ratios ratios_of(const Measurement& ours, const Measurement& peer) {
  std::vector<double> speed;
  std::vector<double> energy;
  for (std::size_t round = 0; round < ours.turns.size(); ++round) {
    const Window& our = ours.turns[round].window;
    const Window& their = peer.turns[round].window;
    speed.push_back(our.calls_per_second() / their.calls_per_second());
    if (our.joules && their.joules) energy.push_back(their.joules_per_call() / our.joules_per_call());
  }
  return {spread_of(speed), spread_of(energy)};
}

double billions_in(const Kernel& kernel) {
  return 1e-9 * (kernel.counts_operations() ? kernel.operations() : kernel.bytes());
}

std::vector<std::vector<double>> time_bursts(std::span<const std::unique_ptr<Loop>> loops, int count) {
  std::vector<std::vector<double>> seconds(loops.size());
  for (int round = 0; round < count; ++round) {
    for (std::size_t place = 0; place < loops.size(); ++place) {
      const std::size_t whose = whose_turn(round, place, loops.size());
      const Stopwatch busy;
      seconds[whose].push_back(loops[whose]->burst());
      sleep_seconds(std::min(2 * busy.seconds(), 0.05));
    }
  }
  return seconds;
}

Loops::Loops(const Rig& rig, const Inputs& inputs, std::span<const Contender> contenders, std::int64_t rows)
    : out(rig.device(), largest_output(inputs, contenders, rows)) {
  for (const Contender& contender : contenders) {
    std::vector<Work> calls(inputs.copies());
    for (int copy = 0; copy < inputs.copies(); ++copy) calls[copy] = inputs.bind(contender, out, rows, copy);
    each.push_back(rig.make_loop(std::move(calls)));
  }
}

std::optional<Spread> Measurer::measure_idle_watts(const Pace& pace) {
  std::vector<Turn> turns(pace.rounds);
  for (Turn& turn : turns) turn = turns_.take(nullptr, pace);
  const std::optional<Spread> watts = figures_of({}, turns, 0, std::nullopt).watts;
  if (watts) idle_watts_ = watts->median;
  return watts;
}

std::vector<Measurement> Measurer::measure(const Inputs& inputs, std::span<const Contender> contenders,
                                           const Pace& pace, int bursts) {
  const Loops loops(rig_, inputs, contenders, inputs.kernel().shape.m);
  const auto burst_seconds = time_bursts(loops.each, bursts);
  std::vector<Measurement> results(contenders.size());
  for (int round = 0; round < pace.rounds; ++round) {
    for (std::size_t place = 0; place < results.size(); ++place) {
      const std::size_t whose = whose_turn(round, place, results.size());
      results[whose].turns.push_back(turns_.take(loops.each[whose].get(), pace));
    }
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i].contender = contenders[i].name;
    results[i].figures =
        figures_of(burst_seconds[i], results[i].turns, billions_in(inputs.kernel()), idle_watts_);
    if (i > 0) results[i].ratios = ratios_of(results[0], results[i]);
  }
  return results;
}

}  // namespace repro::bench::power
