// repro-check record: writes a manifest of hashes, which stands in for golden files.
#pragma once

#include "src/check/diff/diff_command.hpp"

namespace repro::check {

void add_record_command(CLI::App& app);

}  // namespace repro::check
