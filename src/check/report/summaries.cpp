#include "src/check/report/summaries.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "src/compare/describe.hpp"
#include "src/dumps/sizes.hpp"

namespace repro::check {
namespace {

using compare::Cause;
using compare::count_text;

bool holds_only_files(const DiffResult& result) {
  return std::ranges::all_of(
      result.tensors, [](const TensorResult& tensor) { return tensor.info.role == compare::Role::file; });
}

std::string elements_text(const DiffResult& result) {
  std::uint64_t total = 0;
  for (const TensorResult& tensor : result.tensors)
    total += dumps::checked_size(tensor.info.shape, 1).value_or(0);
  return count_text(total, holds_only_files(result) ? "byte" : "element");
}

}  // namespace

Cause cause_of(const TensorResult& tensor) {
  Cause gravest = Cause::none;
  for (const RunDifference& pair : tensor.differences) {
    if (pair.difference.compared_as && !is_text_or_file(tensor.info))
      gravest = std::max(gravest, judge(pair.difference).cause);
  }
  return gravest;
}

std::string verdict_line(const DiffResult& result) {
  const std::string tensors = count_text(result.tensors.size(), "tensor");
  const std::size_t tolerated = result.count(Agreement::within_tolerance);
  const std::size_t passing = result.count(Agreement::identical) + tolerated;
  const std::size_t failing = result.tensors.size() - passing;
  if (holds_only_files(result)) {
    return failing == 0 ? fmt::format("IDENTICAL: {} runs wrote the same {}", result.runs.size(),
                                      elements_text(result))
                        : fmt::format("DIFFERENT: {} runs wrote {} different outputs", result.runs.size(),
                                      result.groups.size());
  }
  if (failing == 0 && result.tolerance.given()) {
    return fmt::format("WITHIN TOLERANCE ({}): {}, {}; the bits differ in {}", describe(result.tolerance),
                       tensors, elements_text(result),
                       tolerated == 0 ? "none" : count_text(tolerated, "tensor"));
  }
  if (failing == 0) {
    return fmt::format("IDENTICAL: {}, {}, {}", tensors, elements_text(result),
                       result.has_text ? "as far as the text shows" : "bit for bit");
  }

  std::vector<std::string> kinds;
  for (const auto& [agreement, words] : {std::pair(Agreement::values_differ, "in values"),
                                         std::pair(Agreement::layout_differs, "in shape or type"),
                                         std::pair(Agreement::missing, "missing from a run")}) {
    if (const std::size_t count = result.count(agreement)) kinds.push_back(count_text(count) + ' ' + words);
  }
  std::string verdict = fmt::format("DIFFERENT: {} of {} {}", count_text(failing), tensors,
                                    failing == 1 ? "differs" : "differ");
  if (result.count(Agreement::values_differ) < failing)
    verdict += fmt::format(" ({})", fmt::join(kinds, ", "));
  if (passing == 0) return verdict;
  return fmt::format("{}; {} {} {}", verdict, count_text(passing), passing == 1 ? "is" : "are",
                     result.tolerance.given() ? "within " + describe(result.tolerance) : "identical");
}

std::string labels_text(const DiffResult& result, const std::vector<std::size_t>& runs) {
  std::string text;
  for (const std::size_t run : runs) text += (text.empty() ? "" : ", ") + result.runs[run].label;
  return text;
}

std::string groups_text(const DiffResult& result, const RunGroups& groups) {
  std::string text;
  for (const auto& group : groups) text += (text.empty() ? "{" : " {") + labels_text(result, group) + '}';
  return text;
}

std::optional<std::string> agreement_line(const DiffResult& result) {
  if (result.runs.size() == 2 || result.groups.size() == 1) return std::nullopt;
  if (result.groups.size() == result.runs.size()) return "No two runs have the same bits throughout.";
  return "Runs that agree bit for bit: " + groups_text(result, result.groups);
}

std::vector<std::string> lines_and_notes(const DiffResult& result) {
  std::vector<std::string> all = result.differing_lines;
  all.insert(all.end(), result.notes.begin(), result.notes.end());
  return all;
}

std::string some_of(const std::vector<std::string>& names, std::size_t most) {
  const auto named = std::span(names).first(std::min(names.size(), most));
  return fmt::format("{}{}", fmt::join(named, ", "), named.size() < names.size() ? ", ..." : "");
}

std::string skipped_note(const std::vector<std::string>& files, std::size_t most) {
  return fmt::format("skipped {} with no content, such as pipes: {}", count_text(files.size(), "file"),
                     some_of(files, most));
}

std::vector<std::string> notes_on_reading(const TensorSet& set) {
  constexpr std::size_t kMostNamed = 5;
  std::vector<std::string> notes = set.notes;
  if (!set.skipped_files.empty()) notes.push_back(skipped_note(set.skipped_files, kMostNamed));
  return notes;
}

std::string shown_name(const std::string& name) {
  return name.empty() ? "(unnamed)" : compare::printable(name);
}

}  // namespace repro::check
