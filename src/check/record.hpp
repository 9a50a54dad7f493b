// repro-check record and verify: a manifest of hashes stands in for golden files.
#pragma once

#include "src/check/diff.hpp"

namespace repro::check {

void add_record_command(CLI::App& app);
void add_verify_command(CLI::App& app, int& exit_status);

}  // namespace repro::check
