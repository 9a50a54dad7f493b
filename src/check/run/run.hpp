// repro-check run: runs a command again and again, and compares what it writes.
#pragma once

#include "src/check/diff/diff_command.hpp"

namespace repro::check {

void add_run_command(CLI::App& app, int& exit_status);

}  // namespace repro::check
