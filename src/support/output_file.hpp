#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace repro::support {

using Pieces = std::vector<std::span<const std::byte>>;

// Writes the pieces beside `path` and renames the result over it, so a failure leaves the old file as it was.
// A device or a pipe is written to directly.
void write_file(const std::filesystem::path& path, const Pieces& pieces);

// To standard output. Throws if that fails.
void print_report(const std::string& report);

}  // namespace repro::support
