// Where a table begins and how it is laid out, judged from its first rows.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "src/dumps/text/records.hpp"

namespace repro::dumps::text {

struct Layout {
  char separator = ',';
  // The text before the first row of data, and from it on.
  std::string_view preamble;
  std::string_view body;
  std::int64_t first_line = 1;
  std::size_t width = 0;

  // The header's line, or 0. Its names are those of the first columns only, if there are very many.
  std::int64_t header_line = 0;
  std::vector<std::string_view> names;
  // The rows just above the data that have labels and no numbers, and so may be data too.
  std::string doubtful_rows;
  // The first row is 0, 1, 2...: pandas' default names, or data. Only the other rows can tell.
  bool starts_by_counting = false;
  // The first column has no name of its own, as a pandas or R index.
  bool has_index = false;
  // Columns of words. Those past the end hold numbers.
  std::vector<bool> labels;

  [[nodiscard]] bool is_label(std::size_t column) const { return column < labels.size() && labels[column]; }
  [[nodiscard]] Records body_records() const {
    Records records(body, separator, first_line);
    records.labels_come_first = is_label(0);
    records.rows_are_named = has_index || is_label(0);
    return records;
  }
};

// What a column with as many words as numbers holds.
enum class EvenColumn : std::uint8_t { numbers, labels };

// Throws BadTable.
Layout find_layout(std::string_view text, bool as_manifest_v1, EvenColumn even_column);

}  // namespace repro::dumps::text
