// Compares outputs as bytes, and shows the first line that differs.
#pragma once

#include "src/check/diff.hpp"

namespace repro::check {

// Each file is a tensor of u8. `names` are as TensorSet::of_bytes takes them.
DiffResult diff_bytes(const std::vector<LabelledPath>& outputs, const std::vector<std::string>& names);

// Prints the report on that result, with `note` last, and returns the exit status: 0 or 1.
int report_bytes(DiffResult result, const DiffOptions& options, const std::string& note);

}  // namespace repro::check
