// The commands that have files of their own, and the options that they share.
#pragma once

#include "src/check/diff/diff.hpp"
#include "src/support/command_line.hpp"

namespace repro::check {

void add_diff_command(CLI::App& app, int& exit_status);
// Runs a command again and again, and compares what it writes.
void add_run_command(CLI::App& app, int& exit_status);
// Writes a manifest of hashes, which stands in for golden files.
void add_record_command(CLI::App& app);
void add_verify_command(CLI::App& app, int& exit_status);
void add_tensor_cores_command(CLI::App& app, int& exit_status);

// --dtype, --shape, --only and --ignore.
void add_reading_options(CLI::App& command, dumps::ReadOptions& read, NameFilter& filter);
// Those, and the rest of diff's options but for --join.
void add_diff_options(CLI::App& command, DiffOptions& options);

template <class Path>
void add_path(CLI::App& command, const char* flag, const char* type, Path& path, const std::string& help) {
  command.add_option(flag, path, help)->required()->type_name(type);
}

}  // namespace repro::check
