// Whether runs agree, where they first part, and how.
#pragma once

#include "src/check/diff/shards.hpp"
#include "src/compare/difference.hpp"

namespace repro::check {

struct DiffOptions {
  dumps::ReadOptions read;
  NameFilter filter;
  std::vector<std::string> slices;  // none, one for all runs, or one for each
  std::vector<JoinRule> joins;      // with any, a path that has wildcards names the shards of one run
  compare::Tolerance tolerance;
  std::vector<std::string> logits;  // patterns; if empty, names that hold "logit" or "lm_head"
  // A program that wrote only empty tensors has shown nothing, but a user may ask whether two such files
  // agree.
  bool accepts_empty_files = false;
  bool json = false;
  bool list_all = false;
  std::optional<std::filesystem::path> html;
};

struct LabelledPath {
  std::string label;  // short: "A", "run 2", "BATCH=8"
  std::filesystem::path path;
};

// From the mildest to the gravest.
enum class Agreement : std::uint8_t { identical, within_tolerance, values_differ, layout_differs, missing };

// Runs are numbered by their places in DiffResult::runs.
using RunGroups = std::vector<std::vector<std::size_t>>;

struct RunDifference {
  std::size_t a_run = 0;
  std::size_t b_run = 0;
  compare::Difference difference;
};

struct TensorResult {
  compare::TensorInfo info;  // after slicing, in the first run that has it
  Agreement agreement = Agreement::identical;
  RunGroups groups;  // the runs that have it, gathered by identical bits, in order of their first runs
  std::vector<std::size_t> missing_from;
  // The first group against each other one. Only the first kMaxMaps of a result keep their maps' counts.
  std::vector<RunDifference> differences;

  [[nodiscard]] bool passes() const { return agreement <= Agreement::within_tolerance; }
};

struct RunSummary {
  std::string label;
  std::string path;
  std::string slice;  // empty for whole tensors
  std::size_t tensors = 0;
  std::vector<std::string> notes;
  std::vector<std::string> skipped_files;
};

// All its text is raw: escape it wherever it is shown.
struct DiffResult {
  static constexpr std::size_t kMaxMaps = 2000;

  std::vector<RunSummary> runs;
  std::vector<TensorResult> tensors;  // all of them, in order; never empty
  RunGroups groups;                   // runs that are identical in every tensor
  compare::Tolerance tolerance;
  bool order_is_recorded = false;
  bool has_text = false;
  std::vector<std::string> notes;  // conventions that were applied, and the warning for text
  // Where the first text or file that differs does so: a heading, and the line from each side.
  std::vector<std::string> differing_lines;

  [[nodiscard]] std::size_t count(Agreement agreement) const;
  [[nodiscard]] const TensorResult* first_failure() const;  // null if all pass
};

// Whether a line of it says more than a count of its bytes.
bool is_text_or_file(const compare::TensorInfo& tensor);

// One for each run, from none, one for all or one for each. Throws std::runtime_error for any other count.
std::vector<std::string> slice_for_each_run(const std::vector<std::string>& given, std::size_t runs);

// Takes two runs or more. Throws std::runtime_error for unreadable input, or if nothing differs because there
// is nothing. Shows its progress if standard error is a terminal.
DiffResult diff_runs(const std::vector<LabelledPath>& runs, const DiffOptions& options);

// The same, where the caller has opened the runs.
DiffResult diff_sets(const std::vector<LabelledPath>& runs, std::vector<TensorSet> sets,
                     const DiffOptions& options);

}  // namespace repro::check
