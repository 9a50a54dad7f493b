#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "bench/power/report/results.hpp"

namespace repro::bench::power {
namespace {

using Tree = nlohmann::ordered_json;

constexpr int kPowerRecordVersion = 1;

// More digits would be noise, and treble the record's size.
Tree tree_of(double value, int digits = 6) {
  std::array<char, 32> text{};
  const char* end = std::to_chars(text.begin(), text.end(), value, std::chars_format::general, digits).ptr;
  std::from_chars(text.begin(), end, value);
  return value;
}

Tree tree_of(const Spread& spread) {
  return {
      {"median", tree_of(spread.median)}, {"min", tree_of(spread.least)}, {"max", tree_of(spread.greatest)}};
}

Tree tree_of(const Variety& variety) { return {{"distinct", variety.distinct}, {"trials", variety.trials}}; }

Tree tree_of(const Accuracy& accuracy) {
  return {{"samples", accuracy.samples},
          {"relative", tree_of(accuracy.relative)},
          {"worst_ulps", tree_of(accuracy.worst_ulps)}};
}

Tree tree_of(const Bandwidth& bandwidth) {
  return {{"copy", tree_of(bandwidth.copy)}, {"axpy", tree_of(bandwidth.axpy)}};
}

Tree tree_of(const Pace& pace) {
  return {{"rounds", pace.rounds},
          {"settle_seconds", tree_of(pace.settle_seconds)},
          {"window_seconds", pace.window_seconds}};
}

template <class Value>
Tree tree_of(const std::optional<Value>& value) {
  return value ? tree_of(*value) : Tree();
}

template <class Items, class Convert>
Tree list_of(const Items& items, const Convert& convert) {
  Tree list = Tree::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Tree trace_tree(const Turn& turn) {
  const auto pair = [](const Reading& reading) { return Tree{tree_of(reading.seconds, 7), reading.total}; };
  return {{"settle_seconds", turn.settle_seconds},
          {"joules", list_of(turn.trace.joules, pair)},
          {"calls", list_of(turn.trace.calls, pair)}};
}

Tree kernel_tree(const Kernel& kernel) {
  return {{"kernel", kernel.name},
          {"description", kernel.description()},
          {"family", kernel.family()},
          {"type", kernel.type()},
          {"output", name(kernel.output())},
          {"mode", name(kernel.mode())},
          {"m", kernel.shape.m},
          {"n", kernel.shape.n},
          {"k", kernel.shape.k},
          {"operations", kernel.operations()},
          {"bytes", kernel.bytes()},
          {"unit", kernel.counts_operations() ? "GFLOP" : "GB"}};
}

Tree entry_tree(const Measurement& entry, bool traces) {
  const Figures& figures = entry.figures;
  Tree tree{{"name", entry.contender},
            {"burst_rate", tree_of(figures.burst_rate)},
            {"sustained_rate", tree_of(figures.sustained_rate)},
            {"watts", tree_of(figures.watts)},
            {"joules_per_call", tree_of(figures.joules_per_call)},
            {"per_joule", tree_of(figures.per_joule)},
            {"per_joule_above_idle", tree_of(figures.per_joule_above_idle)},
            {"sm_megahertz", tree_of(figures.sm_megahertz)},
            {"celsius", tree_of(figures.celsius)},
            {"power_capped_share", tree_of(figures.power_capped_share)}};
  if (entry.ratios) {
    tree["speed_ratio"] = tree_of(entry.ratios->speed);
    tree["energy_ratio"] = tree_of(entry.ratios->energy);
  }
  if (entry.bits) {
    tree["error"] = tree_of(entry.accuracy);
    tree["bits"] = {{"runs", tree_of(entry.bits->runs)},
                    {"streams", tree_of(entry.bits->streams)},
                    {"batch_sizes", tree_of(entry.bits->batch_sizes)}};
  }
  if (traces) tree["traces"] = list_of(entry.turns, trace_tree);
  return tree;
}

Tree comparison_tree(const Comparison& comparison, bool traces) {
  Tree tree = kernel_tree(comparison.kernel);
  tree["pattern"] = comparison.pattern;
  if (!comparison.operand.empty()) tree["operand"] = comparison.operand;
  tree["contenders"] =
      list_of(comparison.entries, [&](const Measurement& entry) { return entry_tree(entry, traces); });
  return tree;
}

Tree curve_tree(const BatchCurve& curve) {
  Tree tree = kernel_tree(curve.kernel);
  tree["contenders"] = curve.contenders;
  tree["points"] = list_of(curve.points, [&](const auto& point) {
    Tree times;
    for (std::size_t i = 0; i < point.second.size(); ++i)
      times[curve.contenders[i]] = tree_of(point.second[i]);
    return Tree{{"m", point.first}, {"microseconds", times}};
  });
  return tree;
}

Tree peak_tree(const Peak& peak) {
  return {{"type", peak.type}, {"contender", peak.contender}, {"gflops", tree_of(peak.gflops)}};
}

Tree latency_tree(const Latency& latency) {
  return {{"of", latency.what},
          {"launch_and_wait_microseconds", tree_of(latency.launch_and_wait)},
          {"in_graph_microseconds", tree_of(latency.in_graph)}};
}

Tree crossover_tree(const Crossover& crossover) {
  const std::optional<std::int64_t> size = crossover.gpu_wins_from();
  return {{"kernel", crossover.kernel},
          {"gpu_wins_from", size ? Tree(*size) : Tree()},
          {"races", list_of(crossover.races, [](const Race& race) {
             return Tree{{"size", race.size},
                         {"cpu_microseconds", tree_of(race.cpu_microseconds)},
                         {"gpu_microseconds", tree_of(race.gpu_microseconds)},
                         {"same_bits", race.same_bits}};
           })}};
}

// A line for each field and each item of a list: compact, and still fit for grep and diff.
std::string lines_of(const Tree& record) {
  const auto line = [](const Tree& tree) {
    return tree.dump(-1, ' ', false, Tree::error_handler_t::replace);
  };
  std::string text;
  for (const auto& field : record.items()) {
    text += (text.empty() ? "{\n" : ",\n") + line(field.key()) + ": ";
    if (!field.value().is_array() || field.value().empty()) {
      text += line(field.value());
      continue;
    }
    for (const Tree& item : field.value())
      text += (&item == &field.value().front() ? "[\n " : ",\n ") + line(item);
    text += "\n]";
  }
  return text + "\n}\n";
}

}  // namespace

std::string record_of(const Results& results, bool traces) {
  const auto comparison = [&](const Comparison& each) { return comparison_tree(each, traces); };
  return lines_of({{"format", "repro-bench-power"},
                   {"version", kPowerRecordVersion},
                   {"notes", results.notes},
                   {"seconds", tree_of(results.seconds)},
                   {"pace", tree_of(results.pace)},
                   {"pattern_pace", tree_of(results.pace)},
                   {"idle_watts", tree_of(results.idle_watts)},
                   {"kernels", list_of(results.kernels, comparison)},
                   {"repeat", results.repeat ? comparison(*results.repeat) : Tree()},
                   {"batch_curves", list_of(results.batch_curves, curve_tree)},
                   {"patterns", list_of(results.patterns, comparison)},
                   {"bandwidth", tree_of(results.bandwidth)},
                   {"peaks", list_of(results.peaks, peak_tree)},
                   {"latencies", list_of(results.latencies, latency_tree)},
                   {"crossovers", list_of(results.crossovers, crossover_tree)}});
}

}  // namespace repro::bench::power
