// The HTML report's figures, as inline SVG. The page's style sheet colours them.
#pragma once

#include "src/check/diff/diff.hpp"

namespace repro::check {

// Any bytes, as text for an element or a quoted attribute.
std::string html_text(std::string_view text);

// The style class of a tensor: "same", "tolerated", "noise", "unclear" or "fault".
std::string_view severity_class(const TensorResult& tensor);

// Each tensor's relative gap, in order. A mark links to the element whose id is "t" and the tensor's index,
// if that is below `linked_tensors`.
std::string growth_figure(const std::vector<TensorResult>& tensors, std::size_t linked_tensors);

// Where the differing elements lie. Empty if the difference has no map.
std::string map_figure(const compare::Difference& difference);

}  // namespace repro::check
