#include "src/check/diff/diff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <list>
#include <ranges>
#include <stdexcept>

#include "src/check/diff/differing_line.hpp"
#include "src/check/diff/progress.hpp"
#include "src/check/diff/tables.hpp"
#include "src/compare/describe.hpp"
#include "src/compare/slice.hpp"
#include "src/compare/streams.hpp"
#include "src/dumps/faults.hpp"
#include "src/dumps/sizes.hpp"

namespace repro::check {
namespace {

using compare::count_text;
using compare::printable;

std::vector<RunSummary> summarize_runs(const std::vector<LabelledPath>& runs,
                                       const std::vector<TensorSet>& sets, const DiffOptions& options) {
  const std::vector<std::string> slices = slice_for_each_run(options.slices, runs.size());
  std::vector<RunSummary> summaries;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    const TensorSet& set = sets[run];
    summaries.push_back(
        {runs[run].label, runs[run].path, slices[run], set.tensors.size(), set.notes, set.skipped_files});
  }
  return summaries;
}

// The runs' slices. A tensor that they do not fit is compared whole if it has one shape in all runs, as a
// loss or a position embedding does at any batch size.
class Slicer {
 public:
  explicit Slicer(const std::vector<RunSummary>& runs) : runs_(runs) {
    for (const RunSummary& run : runs) {
      slices_.push_back(run.slice.empty() ? compare::Slice() : compare::parse_slice(run.slice));
    }
  }

  // Why the slices do not fit. Empty if they do.
  [[nodiscard]] std::string misfit(const Match& match) const {
    for (std::size_t run = 0; run < runs_.size(); ++run) {
      try {
        if (match.in_runs[run] != nullptr)
          compare::sliced_shape(match.in_runs[run]->info.shape, slices_[run]);
      } catch (const std::runtime_error& error) {
        return printable(fmt::format("the slice {} does not fit {}{}: {}", runs_[run].slice,
                                     match.name.empty() ? "" : fmt::format("\"{}\" in ", match.name),
                                     runs_[run].path, error.what()));
      }
    }
    return "";
  }

  // Throws unless the slices fit some tensor, and all the others can be compared whole.
  void check(const std::vector<Match>& matches, std::vector<std::string>& notes) const {
    std::vector<const Match*> whole;
    const auto sliceable =
        std::ranges::count_if(matches, [this](const Match& match) { return takes_slices(match); });
    std::int64_t misfits = 0;
    for (const Match& match : matches) {
      if (takes_slices(match) && misfit(match).empty()) continue;
      whole.push_back(&match);
      if (takes_slices(match) && (!has_one_shape(match) || ++misfits == sliceable))
        throw std::runtime_error(misfit(match));
    }
    if (whole.empty()) return;
    notes.push_back(fmt::format("the slice does not fit {}, compared whole instead; the first is \"{}\"",
                                count_text(whole.size(), "tensor"), whole[0]->name));
  }

  [[nodiscard]] std::vector<compare::Slice> slices_for(const Match& match) const {
    return takes_slices(match) && misfit(match).empty() ? slices_
                                                        : std::vector<compare::Slice>(slices_.size());
  }

 private:
  // A slice must not cut into the bytes of a text, or of one element.
  [[nodiscard]] bool takes_slices(const Match& match) const {
    for (std::size_t run = 0; run < slices_.size(); ++run) {
      const StoredTensor* tensor = match.in_runs[run];
      if (tensor == nullptr || slices_[run].empty()) continue;
      if (tensor->is_aside() || tensor->info.role == compare::Role::metadata ||
          (tensor->info.type == compare::ElementType::opaque &&
           slices_[run].size() >= tensor->info.shape.size())) {
        return false;
      }
    }
    return true;
  }

  static bool has_one_shape(const Match& match) {
    std::vector<compare::Shape> shapes;
    for (const StoredTensor* tensor : match.in_runs) {
      if (tensor != nullptr) shapes.push_back(tensor->info.shape);
    }
    return std::ranges::count(shapes, shapes[0]) == std::ssize(shapes);
  }

  const std::vector<RunSummary>& runs_;
  std::vector<compare::Slice> slices_;
};

// One tensor in all the runs.
class TensorComparison {
 public:
  TensorComparison(const Match& match, std::vector<compare::Slice> slices, std::vector<TensorSet>& sets,
                   Progress& progress)
      : match_(match), slices_(std::move(slices)), sets_(sets), progress_(progress) {}

  // Equal bits are found first, since that is faster than measuring and stops at the first difference.
  TensorResult run(compare::CompareOptions options) {
    TensorResult result;
    for (std::size_t run = 0; run < sets_.size(); ++run) {
      if (match_.in_runs[run] == nullptr) {
        if (!match_.is_optional) result.missing_from.push_back(run);
        continue;
      }
      const auto group =
          std::ranges::find_if(result.groups, [&](const auto& runs) { return same(runs[0], run); });
      (group == result.groups.end() ? result.groups.emplace_back() : *group).push_back(run);
    }
    const std::size_t first = result.groups[0][0];
    result.info = info(first);
    for (const std::vector<std::size_t>& group : std::span(result.groups).subspan(1)) {
      const bool has_tolerance = options.tolerance.given();
      const auto a_written_as = has_tolerance ? read(first, Aspect::written_as) : nullptr;
      const auto b_written_as = has_tolerance ? read(group[0], Aspect::written_as) : nullptr;
      options.a_written_as = a_written_as.get();
      options.b_written_as = b_written_as.get();
      // A hash has no neighbours.
      if (is_hash(first) || is_hash(group[0])) options.tolerance = {};
      result.differences.push_back(
          {first, group[0],
           compare_tensors(result.info, *read(first), info(group[0]), *read(group[0]), options)});
      const compare::Difference& difference = result.differences.back().difference;
      result.agreement = std::max(result.agreement, !difference.same_layout() ? Agreement::layout_differs
                                                    : difference.passes()     ? Agreement::within_tolerance
                                                                              : Agreement::values_differ);
    }
    if (!result.missing_from.empty()) result.agreement = Agreement::missing;
    if (result.missing_from.size() + 1 == sets_.size()) compare::drain(*read(first));
    return result;
  }

  // Of a text or a file: the first line that differs, between the first group and a few others.
  std::vector<std::string> differing_lines(const TensorResult& result, const std::vector<RunSummary>& runs) {
    constexpr std::size_t kShownGroups = 4;
    std::vector<std::string> lines;
    for (const RunDifference& pair : result.differences | std::views::take(kShownGroups)) {
      if (pair.difference.b.type != compare::ElementType::opaque) continue;
      std::ranges::move(describe_differing_line(match_.name, runs[pair.a_run].label, *read(pair.a_run),
                                                runs[pair.b_run].label, *read(pair.b_run)),
                        std::back_inserter(lines));
    }
    return lines;
  }

 private:
  [[nodiscard]] compare::TensorInfo info(std::size_t run) const {
    compare::TensorInfo info = match_.in_runs[run]->info;
    info.name = match_.name;
    info.shape = compare::sliced_shape(info.shape, slices_[run]);
    return info;
  }

  [[nodiscard]] bool is_hash(std::size_t run) const {
    const compare::TensorInfo& stored = match_.in_runs[run]->info;
    return stored.type == compare::ElementType::u64 && stored.role != compare::Role::tensor;
  }

  std::unique_ptr<compare::ElementStream> read(std::size_t run, Aspect aspect = Aspect::elements) {
    const StoredTensor& stored = *match_.in_runs[run];
    std::unique_ptr<compare::ElementStream> whole = sets_[run].read(stored, aspect);
    if (aspect == Aspect::elements)
      return compare::slice_stream(progress_.watch(std::move(whole)), stored.info, slices_[run]);
    if (!whole) return nullptr;
    return compare::slice_stream(std::move(whole), {"", compare::ElementType::u8, stored.info.shape},
                                 slices_[run]);
  }

  bool same(std::size_t a, std::size_t b) {
    return info(a).has_layout_of(info(b)) && compare::same_bytes(*read(a), *read(b));
  }

  const Match& match_;
  std::vector<compare::Slice> slices_;
  std::vector<TensorSet>& sets_;
  Progress& progress_;
};

std::vector<TensorSet> open_runs(const std::vector<LabelledPath>& runs, const DiffOptions& options) {
  std::vector<TensorSet> sets;
  for (const LabelledPath& run : runs) {
    std::vector<std::filesystem::path> paths = shards_named_by(run.path);
    if (paths.empty()) {
      sets.emplace_back(run.path, options.read, options.filter);
    } else if (options.joins.empty()) {
      dumps::refuse("{} has a wildcard: add --join if it names shards, or else leave out the quotes",
                    run.path.string());
    } else {
      sets.emplace_back(
          std::make_shared<Shards>(std::move(paths), options.read, options.filter, options.joins));
    }
  }
  if (!options.joins.empty() &&
      std::ranges::none_of(sets, [](const TensorSet& set) { return bool{set.shards}; })) {
    throw std::runtime_error(
        "--join needs a run of shards: a path with a wildcard, in quotes, such as 'rank*.pt'");
  }
  return sets;
}

// A shard's copy that is unlike the first one is compared too, under a name of its own. So is one that
// a shard lacks.
std::vector<Match> with_unlike_copies(const std::vector<Match>& matches, const std::vector<TensorSet>& sets,
                                      std::list<StoredTensor>& copies) {
  std::vector<Match> all;
  for (const Match& match : matches) {
    all.push_back(match);
    for (std::size_t run = 0; run < sets.size(); ++run) {
      const StoredTensor* tensor = match.in_runs[run];
      if (!sets[run].shards || tensor == nullptr || tensor->is_aside()) continue;
      const auto add = [&](const std::string& shard, const StoredTensor* copy) {
        Match& other = all.emplace_back(match);
        other.name = fmt::format("{}{}(the copy in {})", match.name, match.name.empty() ? "" : " ", shard);
        other.in_runs[run] = copy;
      };
      for (const StoredTensor& copy : sets[run].shards->unlike_copies(*tensor))
        add(copy.file_path, &copies.emplace_back(copy));
      if (const auto shard = sets[run].shards->lacking_a_copy(*tensor); shard && match.is_in_several_runs())
        add(*shard, nullptr);
    }
  }
  return all;
}

bool holds_logits(const Match& match, const DiffOptions& options, const std::filesystem::path& first_path) {
  const std::string name = match.name.empty() ? first_path.filename().string() : match.name;
  if (options.logits.empty()) return matches_any({"*[Ll]ogit*", "*lm_head", "*lm_head.out*"}, name);
  return matches_any(options.logits, name) || matches_any(options.logits, name.substr(name.find(':') + 1));
}

RunGroups groups_in_every_tensor(const DiffResult& result) {
  // For each run, its group in each tensor, counting from 1.
  std::vector<std::vector<std::size_t>> signatures(result.runs.size());
  for (const TensorResult& tensor : result.tensors) {
    for (auto& signature : signatures) signature.push_back(0);
    for (std::size_t group = 0; group < tensor.groups.size(); ++group) {
      for (const std::size_t run : tensor.groups[group]) signatures[run].back() = group + 1;
    }
  }
  RunGroups groups;
  for (std::size_t run = 0; run < signatures.size(); ++run) {
    const auto group =
        std::ranges::find(groups, signatures[run], [&](const auto& runs) { return signatures[runs[0]]; });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(run);
  }
  return groups;
}

[[noreturn]] void reject_empty(const std::vector<LabelledPath>& runs, const std::vector<TensorSet>& sets) {
  dumps::refuse("nothing to compare: no element in {} or {}{}", runs[0].path.string(),
                runs.size() > 2 ? "the other runs" : runs[1].path.string(),
                sets[0].filtered_out > 0
                    ? " passes --only and --ignore, whose patterns must match whole names, as in '*attn*'"
                    : "");
}

[[noreturn]] void refuse_unread(const UnreadFile& file) {
  dumps::refuse(
      "{}{}", file.fault,
      file.must_be_identical ? ". To leave the file out, pass --ignore with its path in the folder" : "");
}

// A file that one run's reader takes and another's does not is damaged, or needs an option.
void require_read_alike(const std::vector<TensorSet>& sets) {
  std::map<std::string_view, const UnreadFile*> unread;
  for (const TensorSet& set : sets) {
    for (const UnreadFile& file : set.unread_files) unread.emplace(file.file.key, &file);
  }
  for (const TensorSet& set : sets) {
    for (const StoredTensor& tensor : set.tensors) {
      const auto found = unread.find(tensor.file_key);
      if (found != unread.end() && tensor.info.role != compare::Role::file) refuse_unread(*found->second);
    }
  }
}

void require_bad_tables_identical(const std::vector<TensorSet>& sets, const DiffResult& result) {
  std::map<std::string_view, const UnreadFile*> tables;
  for (const TensorSet& set : sets) {
    for (const UnreadFile& file : set.unread_files) {
      if (file.must_be_identical) tables.emplace(file.file.path, &file);
    }
  }
  for (const TensorResult& tensor : result.tensors) {
    if (const auto found = tables.find(tensor.info.name); found != tables.end() && !tensor.passes())
      refuse_unread(*found->second);
  }
}

// The options that may explain why the first difference is one of shape or type.
void add_hints(const DiffOptions& options, DiffResult& result) {
  const TensorResult* failure = result.first_failure();
  if (failure == nullptr) return;
  if (!failure->info.is_array() && !failure->info.name.empty())
    result.notes.push_back(
        fmt::format("if it may differ, leave it out with --ignore '{}'", failure->info.name));
  if (failure->differences.empty() || failure->info.type == compare::ElementType::opaque) return;
  const compare::TensorInfo& a = failure->differences[0].difference.a;
  const compare::TensorInfo& b = failure->differences[0].difference.b;
  if (result.runs[0].slice.empty() && a.shape.size() > 1 && b.shape.size() > 1 && a.shape[0] != b.shape[0] &&
      std::ranges::equal(std::span(a.shape).subspan(1), std::span(b.shape).subspan(1))) {
    result.notes.emplace_back(
        "to compare batches of two sizes, pick a row, as in --slice 0, or one for each run");
  }
  if ((result.has_text || options.read.type) && a.shape != b.shape &&
      dumps::checked_size(a.shape, 1) == dumps::checked_size(b.shape, 1)) {
    result.notes.emplace_back("text and raw binary do not keep a tensor's shape; give it, as in --shape 4,1");
  }
  if (result.has_text && a.type != b.type && b.type != compare::ElementType::opaque &&
      (a.type == compare::ElementType::f64 || b.type == compare::ElementType::f64)) {
    result.notes.push_back(fmt::format("text is read as f64 unless you give its type: --dtype {}",
                                       name(a.type == compare::ElementType::f64 ? b.type : a.type)));
  }
}

}  // namespace

bool is_text_or_file(const compare::TensorInfo& tensor) {
  return tensor.role == compare::Role::file || tensor.opaque_type.starts_with(compare::kTextType);
}

std::size_t DiffResult::count(Agreement agreement) const {
  return std::ranges::count(tensors, agreement, &TensorResult::agreement);
}

const TensorResult* DiffResult::first_failure() const {
  const auto found = std::ranges::find(tensors, false, &TensorResult::passes);
  return found == tensors.end() ? nullptr : &*found;
}

std::vector<std::string> slice_for_each_run(const std::vector<std::string>& given, std::size_t runs) {
  if (given.size() == runs) return given;
  if (given.size() > 1) {
    dumps::refuse("--slice is given {} times for {} runs: give it once, or once for each", given.size(),
                  runs);
  }
  return {runs, given.empty() ? std::string() : given.front()};
}

DiffResult diff_runs(const std::vector<LabelledPath>& runs, const DiffOptions& options) {
  if (runs.size() < 2) throw std::runtime_error("a comparison needs two runs or more");
  return diff_sets(runs, open_runs(runs, options), options);
}

DiffResult diff_sets(const std::vector<LabelledPath>& runs, std::vector<TensorSet> sets,
                     const DiffOptions& options) {
  DiffResult result;
  result.tolerance = options.tolerance;
  result.runs = summarize_runs(runs, sets, options);
  result.order_is_recorded = std::ranges::any_of(sets, &TensorSet::order_is_recorded);
  result.has_text = std::ranges::any_of(sets, &TensorSet::has_text);
  const Slicer slicer(result.runs);
  std::list<StoredTensor> copies;
  require_read_alike(sets);
  std::vector<Match> matches = match_tensors(sets);
  const compare::Tolerance& tolerance = options.tolerance;
  excuse_other_formats(matches, sets, tolerance.ulp > 0U || tolerance.rtol > 0 || tolerance.atol > 0,
                       result.notes);
  matches =
      with_unlike_copies(match_asides(std::move(matches), sets, std::nullopt, result.notes), sets, copies);
  if (matches.empty()) reject_empty(runs, sets);
  slicer.check(matches, result.notes);

  Progress progress(matches.size());
  std::size_t maps = 0;
  result.tensors.reserve(matches.size());
  for (const Match& match : matches) {
    progress.begin_tensor();
    TensorComparison comparison(match, slicer.slices_for(match), sets, progress);
    TensorResult& tensor =
        result.tensors.emplace_back(comparison.run({tolerance, holds_logits(match, options, runs[0].path)}));
    if (result.differing_lines.empty() && is_text_or_file(tensor.info))
      result.differing_lines = comparison.differing_lines(tensor, result.runs);
    for (RunDifference& pair : tensor.differences) {
      if (++maps > DiffResult::kMaxMaps) pair.difference.map = {};
    }
  }
  require_bad_tables_identical(sets, result);
  const auto has_content = [](const Match& match) { return match.first().is_content(); };
  if (result.first_failure() == nullptr && std::ranges::none_of(matches, has_content)) {
    const auto is_array_of_a_file = [](const Match& match) {
      return match.first().info.is_array() && match.first().file_key.empty();
    };
    if (!options.accepts_empty_files || sets[0].filtered_out > 0 ||
        !std::ranges::all_of(matches, is_array_of_a_file))
      reject_empty(runs, sets);
    result.notes.emplace_back("the tensors have no elements, so only their types and shapes were compared");
  }
  result.groups = groups_in_every_tensor(result);
  const std::size_t left_out = std::ranges::max_element(sets, {}, &TensorSet::filtered_out)->filtered_out;
  std::ranges::copy(notes_on_matching(matches, left_out, result.has_text), std::back_inserter(result.notes));
  add_hints(options, result);
  return result;
}

}  // namespace repro::check
