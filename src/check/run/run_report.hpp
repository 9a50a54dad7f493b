// Compares the outputs of runs: as tensors if they hold any, and otherwise as bytes.
#pragma once

#include "src/check/diff/diff.hpp"

namespace repro::check {

// Prints the report, and returns the exit status: 0 or 1.
int report_outputs(const std::vector<LabelledPath>& outputs, const DiffOptions& options);

}  // namespace repro::check
