#include <algorithm>

#include "src/check/report/reports.hpp"
#include "src/check/run/run_outputs.hpp"

namespace repro::check {
namespace {

std::vector<TensorSet> open_outputs(const std::vector<LabelledPath>& outputs, const DiffOptions& options,
                                    const FileRules& rules) {
  std::vector<TensorSet> sets;
  sets.reserve(outputs.size());
  for (const LabelledPath& output : outputs)
    sets.emplace_back(output.path, options.read, options.filter, rules);
  return sets;
}

// A log can look like a table with titles and labels. So a text is compared as bytes if any run's is no
// table, or if its words differ. Labels are also a tensor, to which slices and filters apply.
std::set<std::string> find_logs(const std::vector<TensorSet>& sets, const DiffOptions& options) {
  const bool takes_all_labels = options.slices.empty() && options.filter.ignore.empty();
  std::set<std::string> logs;
  std::map<std::string, dumps::TextWords> first_seen;
  for (const TensorSet& set : sets) {
    for (const UnreadFile& unread : set.unread_files) logs.insert(unread.file.path);
    for (const auto& [path, words] : set.words) {
      const dumps::TextWords& first = first_seen.try_emplace(path, words).first->second;
      if (first.remarks != words.remarks || (takes_all_labels && first.labels != words.labels))
        logs.insert(path);
    }
  }
  return logs;
}

bool asks_for_numbers(const DiffOptions& options) {
  return options.tolerance.given() || !options.slices.empty() || options.read.type ||
         !options.filter.ignore.empty();
}

}  // namespace

int report_outputs(const std::vector<LabelledPath>& outputs, const DiffOptions& options) {
  FileRules rules{.any_text_may_be_a_log = true};
  std::vector<TensorSet> sets = open_outputs(outputs, options, rules);
  rules.as_bytes = find_logs(sets, options);
  const bool all_tried_alike = std::ranges::all_of(
      sets, [&](const TensorSet& set) { return set.unread_files.size() == rules.as_bytes.size(); });
  if (!all_tried_alike) sets = open_outputs(outputs, options, rules);
  const bool is_table_with_words = sets[0].words.contains("") && sets[0].words.at("") != dumps::TextWords{};
  DiffResult result = diff_sets(outputs, std::move(sets), options);
  // "The answer is true" and "The answer is 1" are the same table.
  if (is_table_with_words && result.first_failure() == nullptr && !asks_for_numbers(options)) {
    rules.as_bytes = {""};
    result = diff_sets(outputs, open_outputs(outputs, options, rules), options);
  }
  if (!rules.as_bytes.empty() && asks_for_numbers(options))
    result.notes.emplace_back(
        "no tolerance, slice or type applies to bytes; a table is compared as bytes if the words in it "
        "differ");
  return emit_reports(result, options);
}

}  // namespace repro::check
