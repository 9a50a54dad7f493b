#include "src/check/run_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <set>
#include <utility>

#include "src/compare/describe.hpp"
#include "src/dumps/text.hpp"

namespace repro::check {
namespace {

namespace fs = std::filesystem;
using compare::count_text;
using compare::printable;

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

// Read as u8, bytes get diff's grouping of runs and its other reports.
DiffResult diff_bytes(const std::vector<LabelledPath>& outputs) {
  std::vector<LabelledPath> raw = outputs;
  for (LabelledPath& output : raw) {
    const fs::path target = output.path.filename();
    output.path.replace_filename(target == "bytes.raw" ? "bytes.bin" : "bytes.raw");
    fs::create_symlink(target, output.path);
  }
  DiffOptions options;
  options.read.type = compare::ElementType::u8;
  DiffResult result = diff_runs(raw, options);
  for (std::size_t run = 0; run < outputs.size(); ++run) {
    fs::remove(raw[run].path);
    result.runs[run].path = outputs[run].path;
  }
  return result;
}

std::vector<std::string> describe_first_lines(const std::vector<LabelledPath>& outputs,
                                              const RunGroups& groups) {
  constexpr std::size_t kShownGroups = 5;
  std::vector<std::string> lines;
  const LabelledPath& first = outputs.front();
  for (std::size_t group = 1; group < std::min(groups.size(), kShownGroups); ++group) {
    const LabelledPath& other = outputs[groups[group].front()];
    const Position at = first_difference(first.path, other.path);
    lines.push_back(fmt::format("{} and {} first differ at line {}, byte {}:", first.label, other.label,
                                at.line, at.column + 1));
    for (const LabelledPath* output : {&first, &other}) {
      lines.push_back(fmt::format("  {:{}} | {}", output->label,
                                  std::max(first.label.size(), other.label.size()),
                                  line_at(output->path, at)));
    }
  }
  return lines;
}

std::string describe_groups(const std::vector<LabelledPath>& outputs, const RunGroups& groups) {
  std::vector<std::string> described;
  for (const std::vector<std::size_t>& group : groups) {
    std::vector<std::string_view> labels;
    labels.reserve(group.size());
    for (const std::size_t run : group) labels.push_back(outputs[run].label);
    described.push_back(fmt::format("{{{}}}", fmt::join(labels, ", ")));
  }
  return fmt::format("Runs that agree: {}", fmt::join(described, " "));
}

bool asks_for_numbers(const DiffOptions& options) {
  return options.tolerance.given() || !options.slices.empty() || options.read.type ||
         !options.filter.ignore.empty();
}

int report_bytes(const std::vector<LabelledPath>& outputs, const DiffOptions& options,
                 const std::string& reason) {
  DiffResult result = diff_bytes(outputs);
  const bool same = result.first_failure() == nullptr;
  result.notes = describe_first_lines(outputs, result.groups);
  if (outputs.size() > 2 && !same) result.notes.push_back(describe_groups(outputs, result.groups));
  result.notes.push_back(fmt::format(
      "Compared as bytes{}: {}",
      asks_for_numbers(options) ? ", so no tolerance, slice, filter or type applies" : "", reason));
  if (options.json) return emit_reports(result, options);
  write_html(result, options);

  if (same) {
    fmt::print("IDENTICAL: {} runs wrote the same {}\n", outputs.size(),
               count_text(fs::file_size(outputs.front().path), "byte"));
  } else {
    fmt::print("DIFFERENT: {} runs wrote {} different outputs\n", outputs.size(), result.groups.size());
  }
  for (const std::string& note : result.notes) fmt::print("{}\n", printable(note));
  return same ? 0 : 1;
}

// Whether the files agree in what diff passes over: all of a file that is no dump, and a table's remarks.
bool rest_agrees(const std::vector<LabelledPath>& files, const dumps::ReadOptions& read) {
  const fs::path& first = files.front().path;
  if (!dumps::looks_like_dump(first, read)) {
    return std::ranges::all_of(files, [&](const LabelledPath& file) {
      return fs::file_size(file.path) == fs::file_size(first) &&
             std::cmp_equal(first_difference(first, file.path).offset, fs::file_size(first));
    });
  }
  const auto remarks = [&](const LabelledPath& file) {
    return dumps::words_of(*dumps::open_dump(file.path, read)).remarks;
  };
  return std::ranges::count(files, remarks(files.front()), remarks) == std::ssize(files);
}

int report_folders(const std::vector<LabelledPath>& outputs, const DiffOptions& options) {
  DiffResult result = diff_runs(outputs, options);
  if (result.first_failure() != nullptr || !options.filter.only.empty()) return emit_reports(result, options);
  std::set<fs::path> names;
  for (const LabelledPath& output : outputs) {
    for (const auto& entry : fs::recursive_directory_iterator(output.path)) {
      if (entry.is_regular_file()) names.insert(entry.path().lexically_relative(output.path));
    }
  }
  for (const fs::path& name : names) {
    std::vector<LabelledPath> files = outputs;
    for (LabelledPath& file : files) {
      file.path /= name;
      if (fs::exists(file.path)) continue;
      throw std::runtime_error(printable(fmt::format("{} did not write {}", file.label, name.string())));
    }
    if (rest_agrees(files, options.read)) continue;
    return report_bytes(
        files, options,
        fmt::format("{} differs, though the tensors agree; --ignore leaves it out", name.string()));
  }
  for (RunSummary& run : result.runs) run.skipped_files.clear();
  return emit_reports(result, options);
}

}  // namespace

int report_outputs(const std::vector<LabelledPath>& outputs, const DiffOptions& options) {
  std::vector<dumps::TextWords> words;
  for (const auto& [label, path] : outputs) {
    if (fs::is_directory(path)) return report_folders(outputs, options);
    try {
      words.push_back(dumps::words_of(*dumps::open_dump(path, options.read)));
    } catch (const dumps::BadTable& fault) {
      const std::string_view cause = std::string_view(fault.what()).substr(path.string().size());
      return report_bytes(
          outputs, options,
          fmt::format("{} wrote no table of numbers{}", label, asks_for_numbers(options) ? cause : ""));
    } catch (const std::runtime_error&) {
      if (options.read.type || dumps::looks_like_dump(path, options.read)) throw;
      return report_bytes(outputs, options,
                          fmt::format("{} wrote no known format; --dtype reads raw numbers", label));
    }
  }
  // A log can look like a table with titles and labels, so those must agree too. Labels are also a
  // tensor, to which slices and filters apply.
  const auto agrees = [&](const dumps::TextWords& other) {
    return options.slices.empty() && options.filter.ignore.empty() ? other == words.front()
                                                                   : other.remarks == words.front().remarks;
  };
  if (!std::ranges::all_of(words, agrees)) {
    return report_bytes(outputs, options, "the text around the numbers differs");
  }
  const DiffResult result = diff_runs(outputs, options);
  if (words.front() != dumps::TextWords{} && result.first_failure() == nullptr &&
      !asks_for_numbers(options)) {
    return report_bytes(outputs, options, "the output holds words as well as numbers");
  }
  return emit_reports(result, options);
}

}  // namespace repro::check
