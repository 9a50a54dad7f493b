// Which tensors of several runs are to be compared with each other.
#pragma once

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

}  // namespace repro::check
