#pragma once

#include "src/compare/tensor.hpp"

namespace repro::check {

// Where two texts or files first differ: a heading, and that part of the line from each. The text is raw.
std::vector<std::string> describe_differing_line(const std::string& name, const std::string& a_label,
                                                 compare::ElementStream& a, const std::string& b_label,
                                                 compare::ElementStream& b);

}  // namespace repro::check
