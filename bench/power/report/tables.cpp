#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "bench/power/report/results.hpp"
#include "src/core/fail.hpp"

namespace repro::bench::power {
namespace {

using Cells = std::vector<std::string>;
using core::concatenate;

const char* const kMissing = "-";

class TextTable {
 public:
  // The first `names` columns are set left.
  TextTable(std::string title, Cells heading, std::size_t names)
      : title_(std::move(title)), rows_{std::move(heading)}, names_(names) {}

  void add(Cells row) { rows_.push_back(std::move(row)); }

  // Empty without rows.
  [[nodiscard]] std::string text() const {
    if (rows_.size() == 1) return "";
    std::vector<std::size_t> widths(rows_[0].size());
    for (const Cells& row : rows_) {
      for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    std::string lines = "\n" + title_ + "\n";
    for (const Cells& row : rows_) {
      for (std::size_t i = 0; i < row.size(); ++i) {
        const std::string padding(widths[i] - row[i].size(), ' ');
        lines += (i < names_ ? row[i] + padding : padding + row[i]) + "  ";
      }
      lines.resize(lines.find_last_not_of(' ') + 1);
      lines += '\n';
    }
    return lines;
  }

 private:
  std::string title_;
  std::vector<Cells> rows_;
  std::size_t names_;
};

std::string with_decimals(double value, int decimals) {
  return concatenate(std::fixed, std::setprecision(decimals), value);
}

// To three digits or more.
std::string number_cell(double value) {
  const int whole_digits =
      value > 0 && std::isfinite(value) ? static_cast<int>(std::floor(std::log10(value))) + 1 : 3;
  return with_decimals(value, std::clamp(3 - whole_digits, 0, 9));
}

std::string with_spread(const std::string& value, const Spread& spread) {
  return concatenate(value, " ~", with_decimals(100 * spread.half_range() / spread.median, 1), "%");
}

std::string spread_cell(const std::optional<Spread>& spread, double scale = 1) {
  return spread ? with_spread(number_cell(scale * spread->median), *spread) : kMissing;
}

std::string ratio_cell(const std::optional<Spread>& ratio) {
  return ratio ? with_spread(with_decimals(ratio->median, 3), *ratio) : kMissing;
}

std::string change_cell(const std::optional<Spread>& first, const std::optional<Spread>& second) {
  const std::optional<double> change = change_between(first, second);
  return change ? (*change < 0 ? "" : "+") + with_decimals(100 * *change, 1) + "%" : kMissing;
}

std::string variety_cell(const std::optional<Variety>& variety) {
  if (!variety) return kMissing;
  return variety->distinct == 1 ? "held" : concatenate(variety->distinct, " in ", variety->trials);
}

std::string capped_cell(const std::optional<double>& share) {
  return !share ? kMissing : *share == 0 ? "no" : with_decimals(100 * *share, 0) + "%";
}

void add_ratios(Cells& row, const Comparison& comparison, const Entry& entry) {
  if (&entry == comparison.entries.data()) return;
  const Ratios ratios = ratios_of(comparison.entries[0].measurement, entry.measurement);
  row.insert(row.end(), {ratio_cell(ratios.speed), ratio_cell(ratios.energy)});
}

std::string price_table(const Results& results, bool gemms) {
  const std::string unit = gemms ? "GFLOP" : "GB";
  TextTable table(
      concatenate(gemms ? "GEMM" : "Reductions", ": burst and sustained ", unit, "/s, and energy"),
      {"kernel", "by", "burst", "sustained", "watts", "mJ/call", unit + "/J", "above idle", "speed ratio",
       "energy ratio"},
      2);
  for (const Comparison& comparison : results.kernels) {
    if (comparison.kernel.is_gemm() != gemms) continue;
    for (const Entry& entry : comparison.entries) {
      const Figures& figures = entry.measurement.figures;
      Cells row{&entry == comparison.entries.data() ? comparison.kernel.name : "",
                entry.measurement.contender,
                spread_cell(figures.burst_rate),
                spread_cell(figures.sustained_rate),
                spread_cell(figures.watts),
                spread_cell(figures.joules_per_call, 1e3),
                spread_cell(figures.per_joule),
                spread_cell(figures.per_joule_above_idle)};
      add_ratios(row, comparison, entry);
      table.add(row);
    }
  }
  return table.text();
}

std::string checks_table(const Results& results) {
  TextTable table("Conditions, error, and distinct results where the bits did not hold",
                  {"kernel", "by", "SM MHz", "Celsius", "capped", "relative error", "worst ulps", "runs",
                   "streams", "batch sizes"},
                  2);
  for (const Comparison& comparison : results.kernels) {
    for (const Entry& entry : comparison.entries) {
      const Figures& figures = entry.measurement.figures;
      const auto& accuracy = entry.accuracy;
      table.add({&entry == comparison.entries.data() ? comparison.kernel.name : "",
                 entry.measurement.contender, spread_cell(figures.sm_megahertz), spread_cell(figures.celsius),
                 capped_cell(figures.power_capped_share),
                 accuracy ? concatenate(std::scientific, std::setprecision(1), accuracy->relative) : kMissing,
                 accuracy ? with_decimals(accuracy->worst_ulps, 2) : kMissing, variety_cell(entry.bits->runs),
                 variety_cell(entry.bits->streams), variety_cell(entry.bits->batch_sizes)});
    }
  }
  return table.text();
}

std::string shapes_table(const Results& results) {
  TextTable table("Kernels", {"kernel", "what it is"}, 2);
  for (const Comparison& comparison : results.kernels)
    table.add({comparison.kernel.name, comparison.kernel.description()});
  return table.text();
}

std::string repeat_table(const Results& results) {
  if (!results.repeat) return "";
  TextTable table(results.repeat->kernel.name + ", measured again after the other kernels",
                  {"by", "sustained rate", "joules per call"}, 1);
  for (std::size_t i = 0; i < results.repeat->entries.size(); ++i) {
    const Figures& first = results.kernels.front().entries[i].measurement.figures;
    const Measurement& second = results.repeat->entries[i].measurement;
    table.add({second.contender, change_cell(first.sustained_rate, second.figures.sustained_rate),
               change_cell(first.joules_per_call, second.figures.joules_per_call)});
  }
  return table.text();
}

// The first comparison is on normal data.
std::string sweep_table(std::span<const Comparison> sweep) {
  const Kernel& kernel = sweep.front().kernel;
  TextTable table(concatenate("Data patterns in ", kernel.name, " (", kernel.description(),
                              "), and the change from normal"),
                  {"pattern", "in", "by", kernel.is_gemm() ? "GFLOP/s" : "GB/s", "change", "watts", "mJ/call",
                   "change", "SM MHz", "capped", "speed ratio", "energy ratio"},
                  3);
  for (const Comparison& comparison : sweep) {
    for (std::size_t i = 0; i < comparison.entries.size(); ++i) {
      const Figures& normal = sweep.front().entries[i].measurement.figures;
      const Measurement& measurement = comparison.entries[i].measurement;
      const Figures& figures = measurement.figures;
      Cells row{i == 0 ? comparison.pattern : "",
                i == 0 ? comparison.operand : "",
                measurement.contender,
                spread_cell(figures.sustained_rate),
                change_cell(normal.sustained_rate, figures.sustained_rate),
                spread_cell(figures.watts),
                spread_cell(figures.joules_per_call, 1e3),
                change_cell(normal.joules_per_call, figures.joules_per_call),
                spread_cell(figures.sm_megahertz),
                capped_cell(figures.power_capped_share)};
      add_ratios(row, comparison, comparison.entries[i]);
      table.add(row);
    }
  }
  return table.text();
}

std::string sweep_tables(std::span<const Comparison> patterns) {
  std::string text;
  for (auto start = patterns.begin(); start != patterns.end();) {
    const auto end = std::find_if(start, patterns.end(), [&](const Comparison& each) {
      return each.kernel.name != start->kernel.name;
    });
    text += sweep_table({start, end});
    start = end;
  }
  return text;
}

std::string roofline_tables(const Results& results) {
  if (!results.bandwidth) return "";
  TextTable roofs("Ceilings", {"of", "measured"}, 1);
  roofs.add({"a copy, GB/s", spread_cell(results.bandwidth->copy)});
  roofs.add({"an AXPY, GB/s", spread_cell(results.bandwidth->axpy)});
  for (const Peak& peak : results.peaks) {
    roofs.add({concatenate(peak.type, " GEMM of zeros by ", peak.contender, ", GFLOP/s"),
               spread_cell(peak.gflops)});
  }
  TextTable places("Our kernels under the roofline",
                   {"kernel", "bound by", "FLOP/byte", "sustained share of roof"}, 2);
  for (const Comparison& comparison : results.kernels) {
    const RooflinePlace place = place_under_roof(results, comparison);
    places.add({comparison.kernel.name, place.bound_by_memory ? "memory" : "arithmetic",
                number_cell(comparison.kernel.operations() / comparison.kernel.bytes()),
                with_decimals(100 * place.share, 0) + "%"});
  }
  return roofs.text() + places.text();
}

std::string latency_tables(const Results& results) {
  TextTable launches("Launch latency, in microseconds", {"of", "launch and wait", "each in a graph"}, 1);
  for (const Latency& latency : results.latencies) {
    launches.add({latency.what, spread_cell(latency.launch_and_wait), spread_cell(latency.in_graph)});
  }
  TextTable races("The CPU answers sooner below this length, or side of a matrix",
                  {"kernel", "size", "CPU us there", "GPU us there", "CPU's bits"}, 1);
  for (const Crossover& crossover : results.crossovers) {
    const std::optional<std::int64_t> size = crossover.gpu_wins_from();
    const Race& race =
        size ? *std::ranges::find(crossover.races, *size, &Race::size) : crossover.races.back();
    races.add({crossover.kernel, concatenate(size ? "" : "beyond ", race.size),
               spread_cell(race.cpu_microseconds), spread_cell(race.gpu_microseconds),
               std::ranges::all_of(crossover.races, &Race::same_bits) ? "the same" : "DIFFERENT"});
  }
  return launches.text() + races.text();
}

}  // namespace

std::string tables_of(const Results& results) {
  std::string text;
  for (const auto& [key, note] : results.notes) text += concatenate(key, ": ", note, "\n");
  if (results.idle_watts) text += concatenate("idle watts: ", spread_cell(results.idle_watts), "\n");
  text += "\nFigures are medians, and ~ gives half their range. A ratio above 1 means that ours is better.\n";
  return text + shapes_table(results) + price_table(results, true) + price_table(results, false) +
         checks_table(results) + repeat_table(results) + sweep_tables(results.patterns) +
         roofline_tables(results) + latency_tables(results) +
         concatenate("\nIt took ", with_decimals(results.seconds, 0), " s.\n");
}

}  // namespace repro::bench::power
