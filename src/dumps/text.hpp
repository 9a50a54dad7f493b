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

// Hashes of what a table holds besides its numbers. Each is empty if there is none.
struct TextWords {
  std::string labels;   // columns of words, and an index that does not just count the rows
  std::string remarks;  // titles, the header and comments

  bool operator==(const TextWords&) const = default;
};

// Both are empty for the other formats.
TextWords words_of(const Dump& dump);

}  // namespace repro::dumps
