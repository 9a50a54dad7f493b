// What audit prints. docs/guide/repro-check.md describes the JSON.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "src/check/replay/audit.hpp"
#include "src/check/report/json.hpp"
#include "src/compare/describe.hpp"

namespace repro::check {
namespace {

using compare::count_text;
using compare::percent_text;

constexpr int kAuditReportVersion = 1;

struct UlpRange {
  std::uint64_t from;
  std::uint64_t to;  // included
  std::int64_t count;
};

// Those that are not empty. From entry `last` on they are one.
std::vector<UlpRange> ulp_ranges(const UlpErrors& errors, std::size_t last) {
  std::vector<UlpRange> ranges;
  for (std::size_t width = 0; width < errors.by_bit_width.size(); ++width) {
    const std::int64_t count = errors.by_bit_width[width];
    if (count == 0) continue;
    const std::uint64_t from = width == 0 ? 0 : std::uint64_t{1} << (std::min(width, last) - 1);
    const std::uint64_t to = width == 0 ? 0 : width < last ? from + (from - 1) : errors.max_ulps;
    if (ranges.empty() || ranges.back().from != from)
      ranges.push_back({from, std::min(to, errors.max_ulps), 0});
    ranges.back().count += count;
  }
  return ranges;
}

std::string pair_text(const compare::TensorInfo& out, const compare::ElementPair& pair) {
  return fmt::format("at [{}]: out is {}, exact is {}",
                     fmt::join(compare::coordinates(pair.index, out.shape), ", "),
                     element_text(out.type, pair.a), element_text(out.type, pair.b));
}

std::string errors_text(const compare::TensorInfo& out, const UlpErrors& errors) {
  std::string text = fmt::format("Correctly rounded: {} of {} ({})\n", count_text(errors.by_bit_width[0]),
                                 count_text(errors.elements, "element"),
                                 percent_text(errors.by_bit_width[0], errors.elements));
  if (errors.other_bits > 0) {
    text += fmt::format("  {} with other bits in a NaN, or in the sign of a zero\n",
                        count_text(errors.other_bits));
  }
  if (errors.first_not_finite) {
    text += fmt::format("Wrong about NaN or infinity: {}, first {}\n",
                        count_text(errors.not_finite, "element"), pair_text(out, *errors.first_not_finite));
  }
  text += fmt::format("Error against the exact result: max {}", count_text(errors.max_ulps, "ULP"));
  if (!errors.worst) return text + (errors.not_finite > 0 ? " in the others\n" : "\n");
  text += fmt::format(", mean {:.3g}\n", errors.mean_ulps);
  constexpr std::size_t kLastRangeShown = 11;
  for (const auto [from, to, count] : ulp_ranges(errors, kLastRangeShown)) {
    const std::string range = (from == to ? "" : count_text(from) + " to ") + count_text(to, "ULP");
    text +=
        fmt::format("  {:<26}{:>14}{:>13}\n", range, count_text(count), percent_text(count, errors.elements));
  }
  return text + fmt::format("  worst {}\n  largest gap {:.3g}; RMS gap {:.3g} of the exact result's RMS\n",
                            pair_text(out, *errors.worst), errors.max_gap, errors.relative_rms_gap);
}

Json pair_json(const compare::TensorInfo& out, const std::optional<compare::ElementPair>& pair) {
  if (!pair) return nullptr;
  return {{"index", compare::coordinates(pair->index, out.shape)},
          {"out", element_json(out.type, pair->a)},
          {"exact", element_json(out.type, pair->b)}};
}

Json errors_json(const compare::TensorInfo& out, const UlpErrors& errors) {
  Json histogram = Json::array();
  for (const auto [from, to, count] : ulp_ranges(errors, errors.by_bit_width.size())) {
    histogram.push_back({{"from", from}, {"to", to}, {"count", count}});
  }
  return {{"correctly_rounded", errors.by_bit_width[0]},
          {"other_bits", errors.other_bits},
          {"max_ulps", errors.max_ulps},
          {"mean_ulps", errors.mean_ulps},
          {"histogram", histogram},
          {"worst", pair_json(out, errors.worst)},
          {"max_gap", errors.max_gap},
          {"relative_rms_gap", errors.relative_rms_gap},
          {"not_finite", errors.not_finite},
          {"first_not_finite", pair_json(out, errors.first_not_finite)}};
}

}  // namespace

std::string text_report(const AuditResult& result) {
  std::string text = fmt::format("a {}, b {}{}, out {}, on {}\n\n", describe(result.a), describe(result.b),
                                 result.extras, describe(result.out), result.device);
  text += result.errors ? errors_text(result.out, *result.errors)
                        : "The error is not measured: exact mode takes no scales.\n";
  text += result.differing == 0
              ? fmt::format("\nMATCH: of {} tried, these give every bit of out:\n",
                            count_text(result.candidates, "way"))
              : fmt::format(
                    "\nNO MATCH: of {} tried, none gives the bits of out. Nearest, with {} of {} different "
                    "({}):\n",
                    count_text(result.candidates, "way"), count_text(result.differing),
                    count_text(result.elements, "element"), percent_text(result.differing, result.elements));
  for (const Candidate& candidate : result.best) text += fmt::format("  {}\n", candidate.description);
  return text;
}

std::string json_report(const AuditResult& result) {
  Json best = Json::array();
  for (const Candidate& candidate : result.best) {
    const GemmOptions& options = candidate.options;
    best.push_back({{"mode", name(options.mode)},
                    {"arithmetic", options.arithmetic ? Json(name(*options.arithmetic)) : Json()},
                    {"split_k", options.arithmetic ? Json(options.split_k) : Json()},
                    {"or_more", candidate.stands_for_larger_splits}});
  }
  const bool matched = result.differing == 0;
  Json report{{"format", "repro-check-audit"},
              {"version", kAuditReportVersion},
              {"verdict", matched ? "match" : "no_match"},
              {"a", layout_json(result.a)},
              {"b", layout_json(result.b)},
              {"out", layout_json(result.out)},
              {"device", result.device},
              {"elements", result.elements},
              {"error", result.errors ? errors_json(result.out, *result.errors) : Json()},
              {"tried", result.candidates},
              {"matches", matched ? best : Json::array()},
              {"nearest", matched ? Json::array() : best},
              {"differing", result.differing}};
  if (const auto& weights = result.weights)
    report["weights"] = {{"format", name(weights->format)}, {"group", weights->group}};
  return json_line(report) + '\n';
}

}  // namespace repro::check
