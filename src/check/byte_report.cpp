#include "src/check/byte_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <iterator>

#include "src/check/reports.hpp"
#include "src/check/summaries.hpp"
#include "src/compare/describe.hpp"

namespace repro::check {
namespace {

namespace fs = std::filesystem;

struct Position {
  std::int64_t offset = 0;
  std::int64_t line = 1;
  std::int64_t column = 0;  // the bytes before it in its line
};

Position first_difference(const fs::path& a_path, const fs::path& b_path) {
  std::ifstream a_file(a_path, std::ios::binary);
  std::ifstream b_file(b_path, std::ios::binary);
  Position at;
  for (std::istreambuf_iterator<char> a(a_file), b(b_file), end; a != end && b != end && *a == *b; ++a, ++b) {
    at = *a == '\n' ? Position{at.offset + 1, at.line + 1, 0}
                    : Position{at.offset + 1, at.line, at.column + 1};
  }
  return at;
}

// The part of its line around the position.
std::string line_at(const fs::path& path, const Position& at) {
  constexpr std::int64_t kContextBytes = 60;
  const std::int64_t before = std::min(at.column, kContextBytes);
  std::ifstream file(path, std::ios::binary);
  std::string text(before + kContextBytes, '\0');
  file.seekg(at.offset - before).read(text.data(), std::ssize(text));
  text.resize(file.gcount());
  const std::size_t end = text.find('\n');
  const char* ending = end != std::string::npos ? "" : file ? "..." : "(end of output)";
  return fmt::format("{}{}{}", before < at.column ? "..." : "", text.substr(0, end), ending);
}

std::vector<std::string> describe_file(const DiffResult& result, const TensorResult& file) {
  constexpr std::size_t kShownGroups = 5;
  const std::string& name = file.info.name;
  const auto path_in = [&](const RunSummary& run) {
    return name.empty() ? fs::path(run.path) : fs::path(run.path) / name;
  };
  std::vector<std::string> lines;
  if (!file.missing_from.empty())
    lines.push_back(fmt::format("{} is missing from {}", name, labels_text(result, file.missing_from)));
  const RunSummary& first = result.runs[file.groups[0][0]];
  for (std::size_t group = 1; group < std::min(file.groups.size(), kShownGroups); ++group) {
    const RunSummary& other = result.runs[file.groups[group][0]];
    const Position at = first_difference(path_in(first), path_in(other));
    lines.push_back(fmt::format("{} and {} first differ {}at line {}, byte {}:", first.label, other.label,
                                name.empty() ? "" : fmt::format("in {}, ", name), at.line, at.column + 1));
    for (const RunSummary* run : {&first, &other}) {
      lines.push_back(fmt::format("  {:{}} | {}", run->label,
                                  std::max(first.label.size(), other.label.size()),
                                  line_at(path_in(*run), at)));
    }
  }
  return lines;
}

std::string verdict_on_bytes(const DiffResult& result) {
  const std::size_t runs = result.runs.size();
  if (result.first_failure() != nullptr)
    return fmt::format("DIFFERENT: {} runs wrote {} different outputs", runs, result.groups.size());
  std::uint64_t bytes = 0;
  for (const TensorResult& file : result.tensors) bytes += file.info.shape.front();
  return fmt::format("IDENTICAL: {} runs wrote the same {}", runs, compare::count_text(bytes, "byte"));
}

}  // namespace

DiffResult diff_bytes(const std::vector<LabelledPath>& outputs, const std::vector<std::string>& names) {
  std::vector<TensorSet> sets;
  sets.reserve(outputs.size());
  for (const LabelledPath& output : outputs) sets.push_back(TensorSet::of_bytes(output.path, names));
  return diff_sets(outputs, std::move(sets), {});
}

int report_bytes(DiffResult result, const DiffOptions& options, const std::string& note) {
  if (const TensorResult* file = result.first_failure()) result.notes = describe_file(result, *file);
  result.notes.push_back(note);
  std::string text = verdict_on_bytes(result) + '\n';
  if (const auto agreement = agreement_line(result)) text += compare::printable(*agreement) + '\n';
  for (const std::string& line : result.notes) text += compare::printable(line) + '\n';
  return emit_reports(result, options, text);
}

}  // namespace repro::check
