#include "src/check/run_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "src/check/byte_report.hpp"
#include "src/check/reports.hpp"
#include "src/compare/describe.hpp"
#include "src/dumps/text.hpp"

namespace repro::check {
namespace {

bool asks_for_numbers(const DiffOptions& options) {
  return options.tolerance.given() || !options.slices.empty() || options.read.type ||
         !options.filter.ignore.empty();
}

int report_files_as_bytes(const std::vector<LabelledPath>& outputs, const DiffOptions& options,
                          const std::string& reason) {
  const char* caveat = asks_for_numbers(options) ? ", so no tolerance, slice, filter or type applies" : "";
  return report_bytes(diff_bytes(outputs, {""}), options,
                      fmt::format("Compared as bytes{}: {}", caveat, reason));
}

int report_files(const std::vector<LabelledPath>& outputs, const DiffOptions& options) {
  std::vector<dumps::TextWords> words;
  for (const auto& [label, path] : outputs) {
    try {
      words.push_back(dumps::open_dump(path, options.read)->words);
    } catch (const dumps::BadTable& fault) {
      const std::string_view cause = std::string_view(fault.what()).substr(path.string().size());
      return report_files_as_bytes(
          outputs, options,
          fmt::format("{} wrote no table of numbers{}", label, asks_for_numbers(options) ? cause : ""));
    } catch (const std::runtime_error&) {
      if (options.read.type || dumps::looks_like_dump(path, options.read)) throw;
      return report_files_as_bytes(outputs, options,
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
    return report_files_as_bytes(outputs, options, "the text around the numbers differs");
  }
  const DiffResult result = diff_runs(outputs, options);
  if (words.front() != dumps::TextWords{} && result.first_failure() == nullptr &&
      !asks_for_numbers(options)) {
    return report_files_as_bytes(outputs, options, "the output holds words as well as numbers");
  }
  return emit_reports(result, options);
}

std::vector<std::string> in_natural_order(const std::set<std::string>& names) {
  std::vector<std::string> ordered(names.begin(), names.end());
  std::ranges::sort(ordered, natural_less);
  return ordered;
}

std::vector<std::string> all_files(const std::vector<LabelledPath>& outputs) {
  std::set<std::string> names;
  for (const LabelledPath& output : outputs) {
    for (const std::string& name : list_files(output.path)) names.insert(name);
  }
  return in_natural_order(names);
}

// What a comparison of tensors would miss: files that are no dumps, and tables whose remarks differ.
std::vector<std::string> files_beside_tensors(const std::vector<TensorSet>& sets) {
  std::set<std::string> names = files_with_unlike_remarks(sets);
  for (const TensorSet& set : sets) names.insert(set.skipped_files.begin(), set.skipped_files.end());
  return in_natural_order(names);
}

int report_folders(const std::vector<LabelledPath>& outputs, const DiffOptions& options) {
  const auto is_log = [](const DumpFile& /*file*/, const std::runtime_error& fault) {
    return dynamic_cast<const dumps::BadTable*>(&fault) != nullptr;
  };
  std::vector<TensorSet> sets;
  sets.reserve(outputs.size());
  for (const LabelledPath& output : outputs)
    sets.emplace_back(output.path, options.read, options.filter, is_log);
  if (!options.filter.only.empty())
    return emit_reports(diff_sets(outputs, std::move(sets), options), options);
  if (std::ranges::all_of(sets,
                          [](const TensorSet& set) { return set.tensors.size() + set.filtered_out == 0; })) {
    return report_bytes(diff_bytes(outputs, all_files(outputs)), options,
                        "Compared as bytes, so no tolerance or slice applies: the folder holds no tensor");
  }

  const std::vector<std::string> rest = files_beside_tensors(sets);
  DiffResult tensors = diff_sets(outputs, std::move(sets), options);
  if (rest.empty() || tensors.first_failure() != nullptr) return emit_reports(tensors, options);
  if (DiffResult bytes = diff_bytes(outputs, rest); bytes.first_failure() != nullptr) {
    return report_bytes(std::move(bytes), options,
                        "The tensors agree. Other files are compared as bytes, unless --ignore names them");
  }
  for (RunSummary& run : tensors.runs) run.skipped_files.clear();
  tensors.notes.push_back("the runs also wrote the same bytes in " +
                          compare::count_text(rest.size(), "other file"));
  return emit_reports(tensors, options);
}

}  // namespace

int report_outputs(const std::vector<LabelledPath>& outputs, const DiffOptions& options) {
  const bool has_folder = std::ranges::any_of(
      outputs, [](const auto& output) { return std::filesystem::is_directory(output.path); });
  return has_folder ? report_folders(outputs, options) : report_files(outputs, options);
}

}  // namespace repro::check
