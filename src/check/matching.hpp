// Which tensors of several runs are to be compared with each other.
#pragma once

#include <set>

#include "src/check/tensor_set.hpp"

namespace repro::check {

struct Match {
  std::string name;
  std::vector<const StoredTensor*> in_runs;  // null where a run lacks it
  bool names_differ = false;                 // it joins lone tensors
};

// In the order of the first run that recorded one, or else of the first run. A tensor that this run lacks
// follows the one that it follows in its own.
std::vector<Match> match_tensors(const std::vector<TensorSet>& runs);

// The tables whose titles, headers or comments are not the same in all the runs that have them.
std::set<std::string> files_with_unlike_remarks(const std::vector<TensorSet>& runs);

// What a report must say about how much was compared. `left_out` counts the tensors that filters removed.
std::vector<std::string> notes_on_matching(const std::vector<Match>& matches, std::size_t left_out,
                                           bool has_text);

}  // namespace repro::check
