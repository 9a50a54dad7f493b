// All that a study found, and the two forms that it is given in (docs/results/power.md).
#pragma once

#include "bench/power/limits.hpp"
#include "bench/power/measure.hpp"

namespace repro::bench::power {

// A kernel's contenders on one set of inputs. Ours comes first, and then the peer that ratios are about.
struct Comparison {
  Kernel kernel;
  std::vector<Measurement> entries;
  std::string pattern = "normal";
  std::string operand = {};  // in a sweep, those that have the pattern
};

// Bursts of one layer, in microseconds, for each contender.
struct BatchCurve {
  Kernel kernel;
  std::vector<std::string> contenders;
  std::vector<std::pair<std::int64_t, std::vector<Spread>>> points;
};

struct Results {
  Notes notes;
  Pace pace;
  double seconds = 0;
  std::optional<Spread> idle_watts;
  std::vector<Comparison> kernels;
  std::optional<Comparison> repeat;  // of the first kernel
  std::vector<BatchCurve> batch_curves;
  std::vector<Comparison> patterns;
  std::optional<Bandwidth> bandwidth;
  std::vector<Peak> peaks;
  std::vector<Latency> latencies;
  std::vector<Crossover> crossovers;

  // Whether ours did wherever they were compared.
  [[nodiscard]] bool bits_held() const;
};

std::string tables_of(const Results& results);
// With `traces`, it has every poll of the counter.
std::string record_of(const Results& results, bool traces);

}  // namespace repro::bench::power
