// The first of two passes over a table: it checks every field, and settles what only all of them can tell.
#pragma once

#include "src/compare/tensor.hpp"
#include "src/dumps/text/layout.hpp"
#include "src/dumps/text/text.hpp"
#include "src/support/hash.hpp"

namespace repro::dumps::text {

class WordHash {
 public:
  void add(std::string_view word) {
    hash_.add(std::as_bytes(std::span(word)));
    hash_.add(std::as_bytes(std::span("")));  // A zero byte ends it.
    empty_ = false;
  }
  [[nodiscard]] std::string hex() const { return empty_ ? "" : hash_.hex(); }
  [[nodiscard]] std::uint64_t low_bits() const { return hash_.low_bits(); }

 private:
  support::Hash hash_;
  bool empty_ = true;
};

struct Table {
  Layout layout;  // whose body now holds data alone
  // The columns that are read, but for the labels among them.
  std::size_t first_column = 0;
  std::size_t end_column = 0;
  std::int64_t rows = 0;
  char decimal_mark = '.';
  // If no number or name is padded, the blanks around a label are part of it, as in the token " cat".
  bool is_padded = false;
  compare::TensorInfo info;
  TextWords words;
  std::string header;
  std::vector<HeldTensor> remarks;
  // Set if f64 loses digits, or a NaN has a payload. Those of integers count under any tolerance.
  std::optional<compare::Role> lost_digits;
  std::vector<std::string> notes;

  [[nodiscard]] bool reads(std::size_t column) const {
    return column >= first_column && column < end_column && !layout.is_label(column);
  }
};

// Throws BadTable. With a `type`, whether the values fit it is left to the second pass.
// Where a word among numbers would be an error, a table that `is_meant_as_table` may have labels that are
// numbers in half of its rows.
Table survey_table(std::string_view text, const ReadOptions& options, bool is_meant_as_table);

}  // namespace repro::dumps::text
