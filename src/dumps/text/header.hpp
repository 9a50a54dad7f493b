// The names of a table's columns, and how those of two tables match.
//
// A header is text, so that a manifest can keep it: a line for each row of names, with tabs between them.
// A row that only may be a header, such as a comment with a word for each column, starts with '#', and
// any other with a space.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace repro::dumps::text {

// Letter case, blanks and separators are left out of the names, unless that would make two of them equal.
std::string header_row(std::span<const std::string_view> names, bool is_certain);

// For each of the reference's columns, its place in the other table. Empty if they match by position, and
// nothing if their names differ.
std::optional<std::vector<std::size_t>> match_columns(std::string_view reference, std::string_view other);

// Whether `header` has a row that is surely names, and `other` lacks it.
bool has_own_row(std::string_view header, std::string_view other);

// Of the table that has the columns of both, side by side.
std::string headers_side_by_side(std::string_view left, std::string_view right);

}  // namespace repro::dumps::text
