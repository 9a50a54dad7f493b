#include "src/dumps/text/header.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <set>

namespace repro::dumps::text {
namespace {

using Names = std::vector<std::string_view>;

Names split(std::string_view text, char separator) {
  Names parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;
       text.remove_prefix(end + 1))
    parts.push_back(text.substr(0, end));
  parts.push_back(text);
  return parts;
}

// Each run of `blanks` within the name becomes one space.
std::string respaced(std::string_view name, std::string_view blanks) {
  std::string text;
  for (const char letter : name) {
    const bool is_blank = blanks.find(letter) != std::string_view::npos;
    if (!is_blank || (!text.empty() && text.back() != ' ')) text += is_blank ? ' ' : letter;
  }
  if (text.ends_with(' ')) text.pop_back();
  return text;
}

struct NameRow {
  bool is_certain;
  Names names;
  Names sorted = {};
};

// Each row is ended by a line end, and starts with a mark.
std::vector<NameRow> rows_of(std::string_view header) {
  std::vector<NameRow> rows;
  for (const std::string_view line : split(header, '\n')) {
    if (line.empty()) continue;
    NameRow& row = rows.emplace_back(NameRow{line[0] != '#', split(line.substr(1), '\t')});
    std::ranges::sort(row.sorted = row.names);
  }
  return rows;
}

// Columns of one name keep their order.
std::vector<std::size_t> sorted_columns(const std::vector<Names>& columns) {
  std::vector<std::size_t> order(columns.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](const std::size_t& column) { return std::tie(columns[column], column); });
  return order;
}

}  // namespace

std::string header_row(std::span<const std::string_view> names, bool is_certain) {
  std::vector<std::string> exact;
  std::vector<std::string> plain;
  for (const std::string_view name : names) {
    exact.push_back(respaced(name, "\t\r\n"));
    for (char& letter : plain.emplace_back(respaced(name, " \t\r\n,;_\"")))
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  const bool merges_names =
      std::set(plain.begin(), plain.end()).size() < std::set(exact.begin(), exact.end()).size();
  return fmt::format("{}{}\n", is_certain ? ' ' : '#', fmt::join(merges_names ? exact : plain, "\t"));
}

std::optional<std::vector<std::size_t>> match_columns(std::string_view reference, std::string_view other) {
  const std::vector<NameRow> ours = rows_of(reference);
  std::vector<NameRow> theirs = rows_of(other);
  // A column is known by its names in the rows that both have. A row that only one has is presentation.
  std::vector<Names> our_columns;
  std::vector<Names> their_columns;
  bool ours_has_more = false;
  for (const NameRow& row : ours) {
    const auto partner = std::ranges::find(theirs, row.sorted, &NameRow::sorted);
    if (partner == theirs.end()) {
      ours_has_more |= row.is_certain;
      continue;
    }
    if (!our_columns.empty() && our_columns.size() != row.names.size()) return std::nullopt;
    our_columns.resize(row.names.size());
    their_columns.resize(row.names.size());
    for (std::size_t column = 0; column < row.names.size(); ++column) {
      our_columns[column].push_back(row.names[column]);
      their_columns[column].push_back(partner->names[column]);
    }
    theirs.erase(partner);
  }
  if (ours_has_more && std::ranges::any_of(theirs, &NameRow::is_certain)) return std::nullopt;
  if (our_columns == their_columns) return std::vector<std::size_t>();

  const std::vector<std::size_t> our_order = sorted_columns(our_columns);
  const std::vector<std::size_t> their_order = sorted_columns(their_columns);
  std::vector<std::size_t> places(our_order.size());
  for (std::size_t rank = 0; rank < places.size(); ++rank) {
    if (our_columns[our_order[rank]] != their_columns[their_order[rank]]) return std::nullopt;
    places[our_order[rank]] = their_order[rank];
  }
  return places;
}

bool has_own_row(std::string_view header, std::string_view other) {
  const std::vector<NameRow> theirs = rows_of(other);
  return std::ranges::any_of(rows_of(header), [&theirs](const NameRow& row) {
    return row.is_certain && std::ranges::count(theirs, row.sorted, &NameRow::sorted) == 0;
  });
}

std::string headers_side_by_side(std::string_view left, std::string_view right) {
  const std::vector<NameRow> left_rows = rows_of(left);
  const std::vector<NameRow> right_rows = rows_of(right);
  std::string joined;
  for (std::size_t row = 0; row < std::min(left_rows.size(), right_rows.size()); ++row) {
    Names names = left_rows[row].names;
    names.insert(names.end(), right_rows[row].names.begin(), right_rows[row].names.end());
    joined += header_row(names, left_rows[row].is_certain && right_rows[row].is_certain);
  }
  return joined;
}

}  // namespace repro::dumps::text
