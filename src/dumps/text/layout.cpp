#include "src/dumps/text/layout.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>

#include "src/dumps/text/number.hpp"
#include "src/dumps/text/records.hpp"
#include "src/dumps/text/text.hpp"

namespace repro::dumps::text {
namespace {

constexpr std::size_t kSampledRows = 200;
constexpr std::size_t kSampledColumns = 1024;
constexpr std::size_t kSampledBytes = 1 << 20;

enum class FieldKind : std::uint8_t { missing, number, word };

struct Row {
  std::int64_t line = 0;
  std::string_view text;  // to the end of the file
  std::size_t width = 0;
  std::vector<std::string_view> fields = {};
  std::vector<FieldKind> kinds = {};
  std::int64_t number_bytes = 0;

  [[nodiscard]] std::int64_t count(FieldKind kind) const { return std::ranges::count(kinds, kind); }
  [[nodiscard]] bool has(FieldKind kind) const { return count(kind) > 0; }
};

FieldKind kind_of(std::string_view field) {
  const Number number(field, '.');
  if (number.is_word()) return Number(field, ',').is_word() ? FieldKind::word : FieldKind::number;
  return number.is_number() ? FieldKind::number : FieldKind::missing;
}

std::vector<Row> sample_rows(std::string_view text, char separator, bool labels_come_first = false) {
  std::vector<Row> rows;
  Records records(text, separator);
  records.labels_come_first = labels_come_first;
  while (rows.size() < kSampledRows && records.next_row()) {
    if (rows.size() > 3 && rows.front().text.size() - records.from_row().size() > kSampledBytes) break;
    Row row{records.line(), records.from_row()};
    while (const auto field = records.next_field()) {
      if (++row.width > kSampledColumns) continue;
      row.fields.push_back(*field);
      row.kinds.push_back(kind_of(*field));
      if (row.kinds.back() == FieldKind::number) row.number_bytes += std::ssize(*field) + 1;
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

// The right separator leaves the most text within numbers, and does not cut labels into words.
std::int64_t score(const std::vector<Row>& rows) {
  std::int64_t total = 0;
  for (const Row& row : rows) {
    if (row.has(FieldKind::number))
      total += std::max<std::int64_t>(1, row.number_bytes - 2 * row.count(FieldKind::word));
  }
  return total;
}

// One column with decimal commas looks like two of integers, but integers are not printed as -0 or 05.
bool is_column_of_decimal_commas(const std::vector<Row>& rows) {
  bool padded = false;
  for (const Row& row : rows) {
    if (!row.has(FieldKind::number)) continue;
    if (row.width == 1 && row.fields[0].find('.') == std::string_view::npos) {
      padded |= &row != &rows.back() && &row != &rows.front();  // A whole number has no comma.
      continue;
    }
    const std::string_view whole(row.fields.front().begin(), row.fields.back().end());
    if (row.width != 2 || whole.find('.') != std::string_view::npos || Number(whole, ',').is_word())
      return false;
    padded |= row.fields[0] == "-0" || (row.fields[1].size() > 1 && row.fields[1].front() == '0');
  }
  return padded;
}

// How many rows are as wide as the last row of numbers, if that has several fields.
std::size_t rows_of_one_width(const std::vector<Row>& rows) {
  const auto last = std::ranges::find_if(rows.rbegin(), rows.rend(),
                                         [](const Row& row) { return row.has(FieldKind::number); });
  if (last == rows.rend() || last->width == 1) return 0;
  return std::ranges::count(rows, last->width, &Row::width);
}

std::pair<char, std::vector<Row>> choose_separator(std::string_view text, bool as_manifest_v1) {
  std::pair best(',', sample_rows(text, ','));
  if (is_column_of_decimal_commas(best.second)) return {';', sample_rows(text, ';')};
  for (const char separator : {';', '\t', '|', kBlanks}) {
    if (separator != kBlanks && text.find(separator) == std::string_view::npos) continue;
    std::vector<Row> rows = sample_rows(text, separator);
    // Blanks find more numbers in a label such as "layer 1", but make its row or the header misfit.
    if (separator == kBlanks && best.first != ',' && !as_manifest_v1 &&
        rows_of_one_width(best.second) > rows_of_one_width(rows)) {
      continue;
    }
    if (score(rows) > score(best.second)) best = {separator, std::move(rows)};
  }
  return best;
}

// Of the rows with numbers. A tie goes to the later, since titles come first.
std::size_t usual_width(const std::vector<Row>& rows) {
  std::map<std::size_t, int> counts;
  std::size_t usual = 0;
  for (const Row& row : rows) {
    if (row.has(FieldKind::number) && ++counts[row.width] >= counts[usual]) usual = row.width;
  }
  return usual;
}

std::vector<bool> find_labels(const std::vector<Row>& rows, std::size_t width, EvenColumn even_column) {
  std::vector<int> lead_of_words(std::min(width, kSampledColumns));
  std::vector<bool> labels(lead_of_words.size());
  for (const Row& row : rows) {
    if (row.width != width || !row.has(FieldKind::number)) continue;
    for (std::size_t column = 0; column < row.kinds.size(); ++column) {
      if (row.kinds[column] == FieldKind::word) labels[column] = true;
      lead_of_words[column] += row.kinds[column] == FieldKind::word     ? 1
                               : row.kinds[column] == FieldKind::number ? -1
                                                                        : 0;
    }
  }
  for (std::size_t column = 0; column < labels.size(); ++column) {
    if (lead_of_words[column] < (even_column == EvenColumn::labels ? 0 : 1)) labels[column] = false;
  }
  return labels;
}

bool has_outside_labels(const Row& row, FieldKind kind, const Layout& layout) {
  for (std::size_t column = 0; column < row.kinds.size(); ++column) {
    if (row.kinds[column] == kind && !layout.is_label(column)) return true;
  }
  return false;
}

// 0, 1, 2..., perhaps after the name of an index.
bool counts_columns(const Row& row, std::size_t first) {
  for (std::size_t column = first; column < row.fields.size(); ++column) {
    if (row.fields[column] != std::to_string(column - first)) return false;
  }
  return row.fields.size() > first;
}

bool could_be_data(const Row& row, const Layout& layout) {
  if (!row.has(FieldKind::word)) return true;
  return row.width == layout.width && !has_outside_labels(row, FieldKind::word, layout);
}

// The first row of numbers, or the rows of missing values that lead up to it.
std::size_t find_first_data(const std::vector<Row>& rows, const Layout& layout) {
  const auto found = std::ranges::find_if(rows, [&](const Row& row) {
    if (!row.has(FieldKind::number) || !could_be_data(row, layout)) return false;
    if (&row == &rows.back()) return true;
    const bool indexed = row.kinds[0] != FieldKind::number && (&row + 1)->kinds[0] != FieldKind::missing;
    const bool one_short = row.width + 1 == layout.width && layout.separator == kBlanks;
    const bool is_default_header =
        (indexed && counts_columns(row, 1) && (row.fields[0].empty() || row.width > 2)) ||
        (one_short && counts_columns(row, 0));
    return !is_default_header;
  });
  auto first = static_cast<std::size_t>(found - rows.begin());
  const auto is_all_missing = [&](const Row& row) {
    const bool is_title = row.has(FieldKind::word) && &row == &rows.front();
    return row.width == layout.width && !row.has(FieldKind::number) && could_be_data(row, layout) &&
           !is_title;
  };
  const std::size_t first_numbers = first;
  while (first > 0 && is_all_missing(rows[first - 1])) --first;
  // A spreadsheet pads a title with empty cells, and empty rows below it are only spacing.
  const bool below_title =
      first > 0 && rows[first - 1].fields.back().empty() && rows[first - 1].count(FieldKind::word) == 1;
  return below_title ? first_numbers : first;
}

// Names may be whole numbers, such as years, but are mostly words.
bool may_be_damaged_data(const Row& row, const Layout& layout) {
  if (counts_columns(row, 1) || !has_outside_labels(row, FieldKind::number, layout)) return false;
  const auto is_real = [](std::string_view field) { return Number(field, '.').spelling() == Spelling::real; };
  return row.count(FieldKind::number) >= row.count(FieldKind::word) ||
         std::ranges::any_of(row.fields, is_real);
}

void read_header(std::span<const Row> above, Layout& layout) {
  if (above.empty() || !(above.back().has(FieldKind::word) || above.back().has(FieldKind::number))) return;
  const Row* row = &above.back();
  // R quotes the names, and a printed DataFrame indents them. Neither names its index.
  const bool one_short =
      row->width + 1 == layout.width && (row->text.starts_with('"') || row->text.starts_with(' '));
  if (row->width != layout.width && !one_short) return;
  if (!one_short && may_be_damaged_data(*row, layout)) {
    throw BadTable(
        fmt::format("line {}, {}, has words and numbers, so it may be a header or a damaged row. If "
                    "it is no data, begin it with #",
                    row->line, excerpt(row->text)));
  }
  // Units, or more levels of names, may follow the names.
  while (row != &above.front() && layout.width > 1 && row[-1].width == layout.width &&
         !row[-1].fields.back().empty())
    --row;
  layout.header_line = row->line;
  layout.names = row->fields;
  if (row->width < layout.width) layout.names.insert(layout.names.begin(), "");
  layout.has_index = layout.width > 1 && (layout.names[0].empty() || layout.names[0] == "Unnamed: 0");
}

std::string find_doubtful_rows(std::span<const Row> above, const Layout& layout) {
  std::vector<std::string> rows;
  for (; !above.empty(); above = above.first(above.size() - 1)) {
    const Row& row = above.back();
    if (row.has(FieldKind::number) || !could_be_data(row, layout)) break;
    if (row.has(FieldKind::word)) rows.push_back(fmt::to_string(fmt::join(row.fields, ",")));
  }
  return fmt::to_string(fmt::join(rows.rbegin(), rows.rend(), " / "));
}

// Until the labels were known, first rows such as "##ing,0.5" were taken for comments.
void reclaim_marked_rows(Layout& layout) {
  std::vector<Row> above = sample_rows(layout.preamble, layout.separator, true);
  for (; !above.empty(); above.pop_back()) {
    const Row& row = above.back();
    if (!row.fields[0].starts_with('#') || !row.has(FieldKind::number) || !could_be_data(row, layout)) break;
    layout.first_line = row.line;
    layout.body = {row.text.begin(), layout.body.end()};
    layout.preamble.remove_suffix(layout.preamble.end() - row.text.begin());
  }
}

}  // namespace

Layout find_layout(std::string_view text, bool as_manifest_v1, EvenColumn even_column) {
  if (text.substr(0, kSampledBytes).find('\0') != std::string_view::npos) {
    throw BadTable("it holds zero bytes, as binary files and UTF-16 do. Save text as UTF-8");
  }
  if (constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF"; text.starts_with(kByteOrderMark)) {
    text.remove_prefix(kByteOrderMark.size());
  }
  const auto [separator, rows] = choose_separator(text, as_manifest_v1);
  if (rows.empty()) throw BadTable("it holds no numbers", BadTable::Kind::empty);

  Layout layout;
  layout.separator = separator;
  layout.width = usual_width(rows);
  layout.labels = find_labels(rows, layout.width, even_column);
  const std::size_t first = find_first_data(rows, layout);
  if (first == rows.size()) {
    throw BadTable(fmt::format("lines {} to {} hold no row of numbers; the last is {}", rows.front().line,
                               rows.back().line, excerpt(rows.back().text)),
                   layout.width > 0  ? BadTable::Kind::malformed
                   : rows.size() > 1 ? BadTable::Kind::no_numbers
                                     : BadTable::Kind::one_line);
  }
  layout.body = rows[first].text;
  layout.preamble = text.substr(0, text.size() - layout.body.size());
  layout.first_line = rows[first].line;
  layout.width = rows[first].width;
  read_header(std::span(rows).first(first), layout);
  if (!as_manifest_v1) layout.doubtful_rows = find_doubtful_rows(std::span(rows).first(first), layout);
  if (layout.is_label(0) && !as_manifest_v1) reclaim_marked_rows(layout);
  layout.starts_by_counting =
      layout.header_line == 0 && counts_columns(rows[first], 0) && first + 1 < rows.size();
  return layout;
}

}  // namespace repro::dumps::text
