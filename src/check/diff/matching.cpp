#include "src/check/diff/matching.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <numeric>
#include <set>
#include <unordered_map>

#include "src/compare/describe.hpp"

namespace repro::check {
namespace {

using Aliases = std::unordered_map<const StoredTensor*, std::string>;

struct LoneTensor {
  const StoredTensor* tensor;
  bool alone;  // and not merely all that a filter left
};

// Gives one name to these tensors, one from each run. Those that filters picked must have it already.
void join_lone(const std::vector<LoneTensor>& candidates, Aliases& aliases) {
  const auto claim = [](const LoneTensor& candidate) {
    return std::pair(!candidate.alone, candidate.tensor->info.name != candidate.tensor->file_key);
  };
  const std::string& name = std::ranges::max(candidates, {}, claim).tensor->info.name;
  const auto accepts = [&name](const LoneTensor& other) {
    return other.alone || other.tensor->info.name == name;
  };
  if (!std::ranges::all_of(candidates, accepts)) return;
  for (const LoneTensor& candidate : candidates) {
    if (candidate.tensor->info.name != name) aliases[candidate.tensor] = name;
  }
}

// Whether the name of a tensor that is alone in its file says which one it is. That is so in the shards of a
// checkpoint, and if every run has a file with just that name in it.
class TellingNames {
 public:
  explicit TellingNames(const std::vector<TensorSet>& runs) : run_count_(runs.size()) {
    for (const TensorSet& run : runs) {
      for (const StoredTensor& tensor : run.tensors) {
        if (tensor.alone_in_file && tensor.info.name != tensor.file_key)
          runs_with_[tensor.name_in_file()].insert(&run);
      }
    }
  }

  [[nodiscard]] bool has(const StoredTensor& tensor) const {
    const auto found = runs_with_.find(tensor.name_in_file());
    return found != runs_with_.end() &&
           (found->second.size() == run_count_ || matches_any({"*[0-9]-of-[0-9]*"}, tensor.file_key));
  }

 private:
  std::size_t run_count_;
  std::unordered_map<std::string, std::set<const TensorSet*>> runs_with_;
};

// A tensor is lone if it is the only one in its run, or in its file where folders have files of one name.
Aliases alias_lone_tensors(const std::vector<TensorSet>& runs, Between between) {
  Aliases aliases;
  const auto may_be_lone = [](const StoredTensor& tensor) {
    return tensor.info.is_array() || tensor.alone_in_file;
  };
  if (std::ranges::all_of(
          runs, [&](const TensorSet& run) { return std::ranges::count_if(run.tensors, may_be_lone) == 1; })) {
    std::vector<LoneTensor> candidates;
    for (const TensorSet& run : runs) {
      const StoredTensor& tensor = *std::ranges::find_if(run.tensors, may_be_lone);
      const bool keeps_name = between == Between::shards && !tensor.info.name.empty();
      candidates.push_back({&tensor, run.arrays_filtered_out == 0 && tensor.alone_in_file && !keeps_name});
    }
    join_lone(candidates, aliases);
    if (!aliases.empty()) return aliases;
  }
  std::unordered_map<std::string_view, std::vector<LoneTensor>> files;
  const TellingNames telling(runs);
  for (const TensorSet& run : runs) {
    for (const StoredTensor& tensor : run.tensors) {
      if (tensor.file_key.empty() || !may_be_lone(tensor)) continue;
      const bool keeps_name =
          tensor.info.name != tensor.file_key && (between == Between::shards || telling.has(tensor));
      files[tensor.file_key].push_back({&tensor, tensor.alone_in_file && !keeps_name});
    }
  }
  for (const auto& file : files) join_lone(file.second, aliases);
  return aliases;
}

// Where other keys lead to one name, as 1 and "1" do, each tensor is named by its keys instead.
Aliases spell_out_unlike_keys(const std::vector<TensorSet>& runs) {
  std::unordered_map<std::string_view, std::vector<const StoredTensor*>> namesakes;
  for (const TensorSet& run : runs) {
    for (const StoredTensor& tensor : run.tensors) {
      if (!tensor.info.keys.empty()) namesakes[tensor.info.name].push_back(&tensor);
    }
  }
  Aliases names;
  for (const auto& [name, tensors] : namesakes) {
    const std::string& keys = tensors[0]->info.keys;
    if (std::ranges::all_of(tensors,
                            [&keys](const StoredTensor* tensor) { return tensor->info.keys == keys; }))
      continue;
    for (const StoredTensor* tensor : tensors)
      names[tensor] = name_in_run(tensor->file_key, tensor->info.keys);
  }
  return names;
}

}  // namespace

std::vector<Match> match_tensors(const std::vector<TensorSet>& runs, Between between) {
  const Aliases aliases = alias_lone_tensors(runs, between);
  const Aliases spelled = spell_out_unlike_keys(runs);
  std::vector<std::size_t> run_order(runs.size());
  std::iota(run_order.begin(), run_order.end(), 0);
  std::ranges::sort(run_order, {},
                    [&runs](std::size_t run) { return std::pair(!runs[run].order_is_recorded, run); });

  std::list<Match> matches;
  std::unordered_map<std::string_view, std::list<Match>::iterator> by_name;
  for (const std::size_t run : run_order) {
    auto next = matches.begin();
    for (const StoredTensor& tensor : runs[run].tensors) {
      const auto alias = aliases.find(&tensor);
      const std::string& name = alias != aliases.end()      ? alias->second
                                : spelled.contains(&tensor) ? spelled.at(&tensor)
                                                            : tensor.info.name;
      const auto [entry, is_new] = by_name.try_emplace(name);
      if (is_new) entry->second = matches.insert(next, {name, std::vector<const StoredTensor*>(runs.size())});
      Match& match = *entry->second;
      if (match.in_runs[run] != nullptr)
        throw std::runtime_error("two tensors of one run would take the same name");
      match.in_runs[run] = &tensor;
      match.names_differ |= alias != aliases.end();
      next = std::next(entry->second);
    }
  }
  return {std::make_move_iterator(matches.begin()), std::make_move_iterator(matches.end())};
}

const StoredTensor& Match::first() const {
  return **std::ranges::find_if(in_runs, [](const StoredTensor* tensor) { return tensor != nullptr; });
}

bool Match::is_in_several_runs() const {
  return std::ranges::count(in_runs, nullptr) + 1 < std::ssize(in_runs);
}

void excuse_other_formats(std::vector<Match>& matches, const std::vector<TensorSet>& runs, bool has_tolerance,
                          std::vector<std::string>& notes) {
  std::set<std::pair<std::size_t, std::string_view>> files_with_metadata;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    for (const StoredTensor& tensor : runs[run].tensors) {
      if (tensor.info.role == compare::Role::metadata) files_with_metadata.emplace(run, tensor.file_key);
    }
  }
  for (Match& match : matches) {
    const StoredTensor& tensor = match.first();
    const bool is_digits = tensor.info.role == compare::Role::digits;
    match.is_optional = is_digits || tensor.info.role == compare::Role::metadata;
    for (std::size_t run = 0; match.is_optional && run < runs.size(); ++run) {
      const bool could_have_it =
          is_digits ? runs[run].has_text : files_with_metadata.contains({run, tensor.file_key});
      match.is_optional = match.in_runs[run] != nullptr || !could_have_it;
    }
  }
  const std::size_t dropped = std::erase_if(matches, [&](const Match& match) {
    return (match.is_optional && !match.is_in_several_runs()) ||
           (has_tolerance && match.first().info.role == compare::Role::digits);
  });
  if (dropped > 0)
    notes.emplace_back(
        "metadata, and digits beyond f64, are compared only between formats that hold them; digits only "
        "without a tolerance");
}

std::vector<std::string> notes_on_matching(const std::vector<Match>& matches, std::size_t left_out,
                                           bool has_text) {
  std::vector<std::string> notes;
  const auto renamed = std::ranges::find_if(matches, &Match::names_differ);
  if (renamed != matches.end()) {
    notes.push_back(
        fmt::format("lone tensors were matched whatever their names, as \"{}\"{}", renamed->name,
                    std::ranges::count_if(matches, &Match::names_differ) > 1 ? " and others" : ""));
  }
  if (left_out > 0) notes.push_back("the name filters left out " + compare::count_text(left_out, "tensor"));
  if (has_text) notes.emplace_back("a match in text proves only the printed digits");
  return notes;
}

}  // namespace repro::check
