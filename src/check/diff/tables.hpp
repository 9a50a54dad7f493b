// Compares what text tables hold besides their numbers: the names of columns, titles and comments.
#pragma once

#include "src/check/diff/matching.hpp"

namespace repro::check {

// Follows the name of a remark in a later shard's copy of a table. Then come that shard's number and ")".
inline constexpr std::string_view kCopiedRemark = " (the copy in shard ";

// Null if the table has none.
const StoredTensor* header_of(const StoredTensor* table);

// Puts the tables' columns in one order: that of run `fixed_run`, or else of the first with a header. Returns
// the matches, each followed by those of its headers and remarks that have to be compared. Throws
// std::runtime_error if lines differ that may or may not be data.
std::vector<Match> match_asides(std::vector<Match> matches, std::vector<TensorSet>& runs,
                                std::optional<std::size_t> fixed_run, std::vector<std::string>& notes);

}  // namespace repro::check
