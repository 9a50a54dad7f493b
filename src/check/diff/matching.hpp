// Which tensors of several runs are to be compared with each other.
#pragma once

#include "src/check/diff/tensor_set.hpp"

namespace repro::check {

struct Match {
  std::string name;
  std::vector<const StoredTensor*> in_runs;  // null where a run lacks it
  bool names_differ = false;                 // it joins lone tensors
  bool is_optional = false;                  // only the runs that have it are compared

  [[nodiscard]] const StoredTensor& first() const;
  [[nodiscard]] bool is_in_several_runs() const;
};

// Shards are parts of one run, so a name that differs between them is another tensor's.
enum class Between : std::uint8_t { runs, shards };

// In the order of the first run that recorded one, or else of the first run. A tensor that this run lacks
// follows the one that it follows in its own.
std::vector<Match> match_tensors(const std::vector<TensorSet>& runs, Between between = Between::runs);

// Settles what only some formats hold. Metadata is compared among the files that have any. Digits beyond f64
// are compared among texts, unless a tolerance makes them moot.
void excuse_other_formats(std::vector<Match>& matches, const std::vector<TensorSet>& runs, bool has_tolerance,
                          std::vector<std::string>& notes);

// What a report must say about how much was compared. `left_out` counts the tensors that filters removed.
std::vector<std::string> notes_on_matching(const std::vector<Match>& matches, std::size_t left_out,
                                           bool has_text);

}  // namespace repro::check
