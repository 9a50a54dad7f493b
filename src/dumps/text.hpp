// CSV and other tables of printed numbers.
#pragma once

#include <stdexcept>

#include "src/dumps/dump.hpp"

namespace repro::dumps {

// The text is no table of numbers, or can be read in two ways. The message is "PATH: cause".
struct BadTable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The numbers are a nameless tensor. Columns of words add a second, "labels", with a hash for each row.
std::unique_ptr<Dump> open_text(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace repro::dumps
