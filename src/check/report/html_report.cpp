#include <fmt/format.h>

#include <algorithm>

#include "src/check/report/html_figures.hpp"
#include "src/check/report/reports.hpp"
#include "src/check/report/summaries.hpp"
#include "src/compare/describe.hpp"

namespace repro::check {
namespace {

constexpr std::size_t kMostSections = 500;
constexpr std::size_t kOpenSections = 3;
constexpr std::size_t kMostSkippedFiles = 10;

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --line: #8884; --soft: #8881 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.35rem; border-left: .4rem solid var(--tone); padding: .4rem .8rem; background: var(--soft) }
h2 { font-size: 1.1rem; margin: 1.8rem 0 .4rem }
td, th { text-align: left; vertical-align: top; padding: .1rem 1.2rem .1rem 0 }
.same { --tone: #2e9e6b } .tolerated { --tone: #8a94a0 } .noise { --tone: #2f7fd1 } .unclear { --tone: #d99400 }
.fault { --tone: #d6352b }
.key { white-space: nowrap; margin-right: 1rem }
.key::before, summary b::before { content: "● "; color: var(--tone) }
.hint, figcaption { opacity: .75; font-size: .87rem }
svg text { fill: currentColor; font-size: 12px } circle, .map path { fill: var(--tone) }
.rule { stroke: var(--line) } .trend { stroke: #8888; fill: none }
details { border-top: 1px solid var(--line); padding: .35rem 0 } summary { cursor: pointer }
summary span { opacity: .75; margin-left: .6rem }
.pair { display: flex; flex-wrap: wrap; gap: .5rem 1.5rem; margin: .6rem 0 }
pre { flex: 1 1 30rem; margin: 0; white-space: pre-wrap; font-size: .82rem }
pre span { display: block; padding-left: 10ch; text-indent: -10ch }
figure { flex: 0 1 21rem; margin: 0 }
.map { width: 100%; background: var(--soft); outline: 1px solid var(--line); shape-rendering: crispEdges }
</style>
)";

std::string paragraph(const std::string& text) { return fmt::format("<p>{}</p>", html_text(text)); }

std::string runs_table(const DiffResult& result) {
  std::string html = "<table>";
  for (const RunSummary& run : result.runs) {
    html += fmt::format("<tr><th>{}<td><code>{}</code><td>{}<td>{}\n", html_text(run.label),
                        html_text(run.path), compare::count_text(run.tensors, "tensor"),
                        run.slice.empty() ? "" : "slice " + html_text(run.slice));
  }
  const std::optional<std::string> agreement = agreement_line(result);
  return html + "</table>" + (agreement ? paragraph(*agreement) : "");
}

std::string notes_list(const DiffResult& result) {
  std::string items;
  for (const std::string& note : lines_and_notes(result)) items += fmt::format("<li>{}\n", html_text(note));
  for (const RunSummary& run : result.runs) {
    for (const std::string& note : run.notes)
      items += fmt::format("<li>{}: {}\n", html_text(run.label), html_text(note));
    if (run.skipped_files.empty()) continue;
    items += fmt::format("<li>{}: {}\n", html_text(run.label),
                         html_text(skipped_note(run.skipped_files, kMostSkippedFiles)));
  }
  return items.empty() ? "" : fmt::format("<h2>Notes</h2><ul>{}</ul>\n", items);
}

std::string pair_block(const DiffResult& result, const RunDifference& pair) {
  const std::string a = compare::printable(result.runs[pair.a_run].label);
  const std::string b = compare::printable(result.runs[pair.b_run].label);
  const std::string text = fmt::format("{} against {}: {}", a, b, compare::describe(pair.difference, a, b));
  std::string lines;
  for (std::size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
    lines += "<span>" + html_text(std::string_view(text).substr(start, end - start)) + "</span>";
  }
  return fmt::format(R"(<div class="pair"><pre>{}</pre>{}</div>)", lines, map_figure(pair.difference));
}

// The id is inside, so that a link to it opens the section.
std::string tensor_section(const DiffResult& result, std::size_t index, bool open) {
  const TensorResult& tensor = result.tensors[index];
  const std::string summary = !tensor.missing_from.empty()
                                  ? "missing from " + html_text(labels_text(result, tensor.missing_from))
                                  : html_text(compare::summarize(tensor.differences.front().difference));
  std::string body =
      result.runs.size() > 2 ? paragraph("Runs that agree: " + groups_text(result, tensor.groups)) : "";
  for (const RunDifference& pair : tensor.differences) body += pair_block(result, pair);
  return fmt::format(
      R"(<details class="{}"{}><summary><b>{}</b><span>{}</span><span>{}</span></summary><div id="t{}" style="scroll-margin:3rem">{}</div></details>)"
      "\n",
      severity_class(tensor), open ? " open" : "", html_text(shown_name(tensor.info.name)),
      compare::describe(tensor.info), summary, index, body);
}

std::string differences(const DiffResult& result) {
  std::string sections;
  std::size_t shown = 0;
  std::size_t opened = 0;
  std::size_t next = 0;
  for (; next < result.tensors.size() && shown < kMostSections; ++next) {
    if (result.tensors[next].agreement == Agreement::identical) continue;
    sections += tensor_section(result, next, !result.tensors[next].passes() && opened++ < kOpenSections);
    ++shown;
  }
  if (shown == 0) return {};
  if (const std::size_t left = result.tensors.size() - result.count(Agreement::identical) - shown; left > 0) {
    sections +=
        fmt::format("<p>And {} more, which <code>--json</code> lists.</p>", compare::count_text(left));
  }
  const std::string growth = fmt::format(
      R"(<h2>Growth by layer</h2><p class="hint">The RMS gap over the RMS value, for each tensor in {} order. )"
      R"(Noise creeps upward; a fault jumps.</p>{}<p class="hint"><span class="key same">identical</span> )"
      R"(<span class="key tolerated">within tolerance</span> <span class="key noise">rounding noise</span> )"
      R"(<span class="key unclear">unclear</span> <span class="key fault">a fault, or missing</span></p>)"
      "\n",
      result.order_is_recorded ? "recorded" : "natural", growth_figure(result.tensors, next));
  return (result.tensors.size() > 1 ? growth : "") +
         R"(<h2>Differences</h2><p class="hint">In each map, a stronger colour means that more of a cell's elements differ.</p>)" +
         sections;
}

}  // namespace

std::string html_report(const DiffResult& result) {
  const TensorResult* first = result.first_failure();
  const std::string verdict = html_text(verdict_line(result));
  const bool identical = result.count(Agreement::identical) == result.tensors.size();
  std::string html = fmt::format(R"({}<title>{}</title><h1 class="{}">{}</h1>)", kHead, verdict,
                                 first != nullptr ? "fault"
                                 : identical      ? "same"
                                                  : "tolerated",
                                 verdict);
  if (first != nullptr && result.tensors.size() > 1) {
    html += fmt::format(R"(<p>The runs first part at <a href="#t{}"><b>{}</b></a>.</p>)",
                        first - result.tensors.data(), html_text(first->info.name));
  }
  const auto fault = std::ranges::find(result.tensors, "fault", severity_class);
  if (fault != result.tensors.end() && &*fault != first) {
    html += fmt::format(R"(<p>The first likely fault is at <a href="#t{}"><b>{}</b></a>.</p>)",
                        fault - result.tensors.begin(), html_text(fault->info.name));
  }
  return html + runs_table(result) + differences(result) + notes_list(result) + "</html>\n";
}

}  // namespace repro::check
