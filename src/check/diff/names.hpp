// Ordering and choosing the names of files and tensors.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace repro::check {

// Runs of digits compare as numbers, so layer 2 comes before layer 10.
bool natural_less(std::string_view a, std::string_view b);

// The patterns are the shell's, but a star also matches slashes. A name always matches itself.
bool matches_any(const std::vector<std::string>& patterns, const std::string& name);

}  // namespace repro::check
