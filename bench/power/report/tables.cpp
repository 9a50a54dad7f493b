#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/power/report/results.hpp"

namespace repro::bench::power {
namespace {

using Cells = std::vector<std::string>;

const char* const kMissing = "-";

// The first row is the heading, and the first `names` columns are set left. Empty without other rows.
std::string table_text(const std::string& title, std::size_t names, const std::vector<Cells>& rows) {
  if (rows.size() == 1) return "";
  std::vector<std::size_t> widths(rows[0].size());
  for (const Cells& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string lines = "\n" + title + "\n";
  for (const Cells& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      lines += fmt::format(fmt::runtime(i < names ? "{:<{}}  " : "{:>{}}  "), row[i], widths[i]);
    }
    lines.resize(lines.find_last_not_of(' ') + 1);
    lines += '\n';
  }
  return lines;
}

// To three digits or more.
std::string number_cell(double value) {
  const int whole_digits =
      value > 0 && std::isfinite(value) ? static_cast<int>(std::floor(std::log10(value))) + 1 : 3;
  return fmt::format("{:.{}f}", value, std::clamp(3 - whole_digits, 0, 9));
}

std::string with_spread(const std::string& value, const Spread& spread) {
  return fmt::format("{} ~{:.1f}%", value, 100 * spread.half_range() / spread.median);
}

std::string spread_cell(const std::optional<Spread>& spread, double scale = 1) {
  return spread ? with_spread(number_cell(scale * spread->median), *spread) : kMissing;
}

std::string ratio_cell(const std::optional<Spread>& ratio) {
  return ratio ? with_spread(fmt::format("{:.3f}", ratio->median), *ratio) : kMissing;
}

std::string change_cell(const std::optional<Spread>& first, const std::optional<Spread>& second) {
  return first && second ? fmt::format("{:+.1f}%", 100 * (second->median / first->median - 1)) : kMissing;
}

std::string variety_cell(const std::optional<Variety>& variety) {
  if (!variety) return kMissing;
  return variety->distinct == 1 ? "held" : fmt::format("{} in {}", variety->distinct, variety->trials);
}

std::string capped_cell(const std::optional<double>& share) {
  return !share ? kMissing : *share == 0 ? "no" : fmt::format("{:.0f}%", 100 * *share);
}

Cells with_ratios(Cells row, const Measurement& entry) {
  if (entry.ratios)
    row.insert(row.end(), {ratio_cell(entry.ratios->speed), ratio_cell(entry.ratios->energy)});
  return row;
}

// Only our row, which comes first, names what was compared.
std::string first_row_cell(const Measurement& entry, const std::string& text) {
  return entry.ratios ? "" : text;
}

std::string price_table(const Results& results, bool of_operations) {
  const std::string unit = of_operations ? "GFLOP" : "GB";
  std::vector<Cells> table{Cells{"kernel", "by", "burst", "sustained", "watts", "mJ/call", unit + "/J",
                                 "above idle", "speed ratio", "energy ratio"}};
  for (const Comparison& comparison : results.kernels) {
    if (comparison.kernel.counts_operations() != of_operations) continue;
    for (const Measurement& entry : comparison.entries) {
      const Figures& figures = entry.figures;
      table.push_back(with_ratios({first_row_cell(entry, comparison.kernel.name), entry.contender,
                                   spread_cell(figures.burst_rate), spread_cell(figures.sustained_rate),
                                   spread_cell(figures.watts), spread_cell(figures.joules_per_call, 1e3),
                                   spread_cell(figures.per_joule), spread_cell(figures.per_joule_above_idle)},
                                  entry));
    }
  }
  return table_text(fmt::format("{}: burst and sustained {}/s, and energy",
                                of_operations ? "GEMM and attention" : "Reductions", unit),
                    2, table);
}

std::string checks_table(const Results& results) {
  std::vector<Cells> table{Cells{"kernel", "by", "SM MHz", "Celsius", "capped", "relative error",
                                 "worst ulps", "runs", "streams", "batch sizes"}};
  for (const Comparison& comparison : results.kernels) {
    for (const Measurement& entry : comparison.entries) {
      const Figures& figures = entry.figures;
      const auto& accuracy = entry.accuracy;
      table.push_back(
          {first_row_cell(entry, comparison.kernel.name), entry.contender, spread_cell(figures.sm_megahertz),
           spread_cell(figures.celsius), capped_cell(figures.power_capped_share),
           accuracy ? fmt::format("{:.1e}", accuracy->relative) : kMissing,
           accuracy ? fmt::format("{:.2f}", accuracy->worst_ulps) : kMissing, variety_cell(entry.bits->runs),
           variety_cell(entry.bits->streams), variety_cell(entry.bits->batch_sizes)});
    }
  }
  return table_text("Conditions, error, and distinct results where the bits did not hold", 2, table);
}

std::string shapes_table(const Results& results) {
  std::vector<Cells> table{Cells{"kernel", "what it is"}};
  for (const Comparison& comparison : results.kernels)
    table.push_back({comparison.kernel.name, comparison.kernel.description()});
  return table_text("Kernels", 2, table);
}

std::string repeat_table(const Results& results) {
  if (!results.repeat) return "";
  std::vector<Cells> table{Cells{"by", "sustained rate", "joules per call"}};
  for (std::size_t i = 0; i < results.repeat->entries.size(); ++i) {
    const Figures& first = results.kernels.front().entries[i].figures;
    const Measurement& second = results.repeat->entries[i];
    table.push_back({second.contender, change_cell(first.sustained_rate, second.figures.sustained_rate),
                     change_cell(first.joules_per_call, second.figures.joules_per_call)});
  }
  return table_text(results.repeat->kernel.name + ", measured again after the other kernels", 1, table);
}

// The first comparison is on normal data.
std::string sweep_table(std::span<const Comparison> sweep) {
  const Kernel& kernel = sweep.front().kernel;
  std::vector<Cells> table{Cells{"pattern", "in", "by", kernel.counts_operations() ? "GFLOP/s" : "GB/s",
                                 "change", "watts", "mJ/call", "change", "SM MHz", "capped", "speed ratio",
                                 "energy ratio"}};
  for (const Comparison& comparison : sweep) {
    for (std::size_t i = 0; i < comparison.entries.size(); ++i) {
      const Figures& normal = sweep.front().entries[i].figures;
      const Measurement& entry = comparison.entries[i];
      const Figures& figures = entry.figures;
      table.push_back(
          with_ratios({first_row_cell(entry, comparison.pattern), first_row_cell(entry, comparison.operand),
                       entry.contender, spread_cell(figures.sustained_rate),
                       change_cell(normal.sustained_rate, figures.sustained_rate), spread_cell(figures.watts),
                       spread_cell(figures.joules_per_call, 1e3),
                       change_cell(normal.joules_per_call, figures.joules_per_call),
                       spread_cell(figures.sm_megahertz), capped_cell(figures.power_capped_share)},
                      entry));
    }
  }
  return table_text(
      fmt::format("Data patterns in {} ({}), and the change from normal", kernel.name, kernel.description()),
      3, table);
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

// The results must have the bandwidth. A reduction is always bound by it.
Cells place_under_roof(const Results& results, const Comparison& comparison) {
  const Kernel& kernel = comparison.kernel;
  const double memory_ns =
      kernel.bytes() / std::max(results.bandwidth->copy.median, results.bandwidth->axpy.median);
  const auto peak = std::ranges::find(results.peaks, kernel.type(), &Peak::type);
  const double arithmetic_ns = kernel.counts_operations() && peak != results.peaks.end()
                                   ? kernel.operations() / peak->gflops.median
                                   : 0;
  const double call_ns =
      1e9 * billions_in(kernel) / comparison.entries.front().figures.sustained_rate->median;
  return {kernel.name, memory_ns >= arithmetic_ns ? "memory" : "arithmetic",
          number_cell(kernel.operations() / kernel.bytes()),
          fmt::format("{:.0f}%", 100 * (std::max(memory_ns, arithmetic_ns) / call_ns))};
}

std::string roofline_tables(const Results& results) {
  if (!results.bandwidth) return "";
  std::vector<Cells> roofs{Cells{"of", "measured"}};
  roofs.push_back({"a copy, GB/s", spread_cell(results.bandwidth->copy)});
  roofs.push_back({"an AXPY, GB/s", spread_cell(results.bandwidth->axpy)});
  for (const Peak& peak : results.peaks) {
    roofs.push_back({fmt::format("{} GEMM of zeros by {}, GFLOP/s", peak.type, peak.contender),
                     spread_cell(peak.gflops)});
  }
  std::vector<Cells> places{Cells{"kernel", "bound by", "FLOP/byte", "sustained share of roof"}};
  for (const Comparison& comparison : results.kernels)
    places.push_back(place_under_roof(results, comparison));
  return table_text("Ceilings", 1, roofs) + table_text("Our kernels under the roofline", 2, places);
}

std::string latency_tables(const Results& results) {
  std::vector<Cells> launches{Cells{"of", "launch and wait", "each in a graph"}};
  for (const Latency& latency : results.latencies) {
    launches.push_back({latency.what, spread_cell(latency.launch_and_wait), spread_cell(latency.in_graph)});
  }
  std::vector<Cells> races{Cells{"kernel", "size", "CPU us there", "GPU us there", "CPU's bits"}};
  for (const Crossover& crossover : results.crossovers) {
    const std::optional<std::int64_t> size = crossover.gpu_wins_from();
    const Race& race =
        size ? *std::ranges::find(crossover.races, *size, &Race::size) : crossover.races.back();
    races.push_back({crossover.kernel, fmt::format("{}{}", size ? "" : "beyond ", race.size),
                     spread_cell(race.cpu_microseconds), spread_cell(race.gpu_microseconds),
                     std::ranges::all_of(crossover.races, &Race::same_bits) ? "the same" : "DIFFERENT"});
  }
  return table_text("Launch latency, in microseconds", 1, launches) +
         table_text("The CPU answers sooner below this length, or side of a matrix", 1, races);
}

}  // namespace

std::string tables_of(const Results& results) {
  std::string text;
  for (const auto& [key, note] : results.notes) text += fmt::format("{}: {}\n", key, note);
  if (results.idle_watts) text += fmt::format("idle watts: {}\n", spread_cell(results.idle_watts));
  text += "\nFigures are medians, and ~ gives half their range. A ratio above 1 means that ours is better.\n";
  return text + shapes_table(results) + price_table(results, true) + price_table(results, false) +
         checks_table(results) + repeat_table(results) + sweep_tables(results.patterns) +
         roofline_tables(results) + latency_tables(results) +
         fmt::format("\nIt took {:.0f} s.\n", results.seconds);
}

}  // namespace repro::bench::power
