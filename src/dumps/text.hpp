// CSV and other tables of printed numbers.
#pragma once

#include "src/dumps/dump.hpp"

namespace repro::dumps {

std::unique_ptr<Dump> open_text(const std::filesystem::path& path, const ReadOptions& options);

// Hashes of what a table holds besides its numbers. Each is empty if there is none.
struct TextWords {
  std::string labels;   // columns of words, and an index that does not just count the rows
  std::string remarks;  // titles, the header and comments
};

// Both are empty for the other formats.
TextWords words_of(const Dump& dump);

}  // namespace repro::dumps
