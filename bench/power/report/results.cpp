#include "bench/power/report/results.hpp"

#include <algorithm>

namespace repro::bench::power {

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

bool Results::bits_held() const {
  const auto ours_held = [](const Comparison& comparison) { return comparison.entries.front().bits->held(); };
  const auto cpu_agreed = [](const Crossover& crossover) {
    return std::ranges::all_of(crossover.races, &Race::same_bits);
  };
  return std::ranges::all_of(kernels, ours_held) && std::ranges::all_of(crossovers, cpu_agreed);
}

RooflinePlace place_under_roof(const Results& results, const Comparison& comparison) {
  const Kernel& kernel = comparison.kernel;
  const double memory_ns =
      kernel.bytes() / std::max(results.bandwidth->copy.median, results.bandwidth->axpy.median);
  const auto peak = std::ranges::find(results.peaks, kernel.type(), &Peak::type);
  const double arithmetic_ns =
      kernel.is_gemm() && peak != results.peaks.end() ? kernel.operations() / peak->gflops.median : 0;
  const double call_ns =
      1e9 * billions_in(kernel) / comparison.entries.front().measurement.figures.sustained_rate->median;
  return {memory_ns >= arithmetic_ns, std::max(memory_ns, arithmetic_ns) / call_ns};
}

std::optional<double> change_between(const std::optional<Spread>& first,
                                     const std::optional<Spread>& second) {
  return first && second ? std::optional(second->median / first->median - 1) : std::nullopt;
}

}  // namespace repro::bench::power
