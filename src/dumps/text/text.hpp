// CSV and other tables of printed numbers.
#pragma once

#include "src/dumps/dump.hpp"
#include "src/dumps/faults.hpp"

namespace repro::dumps {

// The text is no table of numbers, or can be read in two ways. The message is "PATH: cause".
struct BadTable : NotUnderstood {
  enum class Kind : std::uint8_t { malformed, empty, one_line, no_numbers, ambiguous };

  explicit BadTable(const std::string& message, Kind fault = Kind::malformed)
      : NotUnderstood(message), kind(fault) {}

  Kind kind;
};

// The numbers are a nameless tensor. Columns of words add a second, "labels", with a hash for each row.
// Digits that f64 cannot hold add "digits", with a hash for each number. Each kind of title or comment adds a
// remark.
std::unique_ptr<Dump> open_text(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace repro::dumps
