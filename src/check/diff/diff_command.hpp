// repro-check diff, and the options that other commands share with it.
#pragma once

#include "src/check/diff/diff.hpp"

namespace CLI {
class App;
}

namespace repro::check {

// --dtype, --shape, --only and --ignore.
void add_reading_options(CLI::App& command, dumps::ReadOptions& read, NameFilter& filter);
// Those, and the rest of diff's options but for --join.
void add_diff_options(CLI::App& command, DiffOptions& options);

void add_diff_command(CLI::App& app, int& exit_status);

}  // namespace repro::check
