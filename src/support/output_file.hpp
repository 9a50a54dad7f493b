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

// For a handler of a signal that ends the program: removes what `write_file` has half written.
void remove_partial_file() noexcept;
// Whether it is such a file, left by a program that was killed.
bool is_partial_file(const std::filesystem::path& path);

// To standard output. Throws if that fails.
void print_report(const std::string& report);

}  // namespace repro::support
