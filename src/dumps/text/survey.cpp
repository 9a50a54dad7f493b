#include "src/dumps/text/survey.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "src/dumps/text/header.hpp"
#include "src/dumps/text/number.hpp"
#include "src/dumps/text/records.hpp"
#include "src/dumps/text/remarks.hpp"

namespace repro::dumps::text {
namespace {

using compare::ElementType;

// How often something was met, and where first.
struct Sighting {
  std::int64_t count = 0;
  std::int64_t line = 0;
  std::string_view text;

  void add(std::int64_t at, std::string_view seen = {}) {
    if (count++ > 0) return;
    line = at;
    text = seen;
  }
  explicit operator bool() const { return count > 0; }
  [[nodiscard]] std::string first() const {
    return text.empty() ? fmt::format("line {}", line) : fmt::format("{} on line {}", excerpt(text), line);
  }
  [[nodiscard]] std::string all() const {
    return count > 1 ? fmt::format("{} and {} more", first(), count - 1) : first();
  }
};

class Survey {
 public:
  Survey(std::string_view text, const ReadOptions& options, EvenColumn even_column)
      : type_(options.type), as_manifest_v1_(options.as_manifest_v1) {
    layout_ = find_layout(text, as_manifest_v1_, even_column);
  }

  Table run() {
    choose_header_and_columns();
    read_preamble();
    read_body();
    if (rows_ == 0 || !numbers_) throw BadTable("it holds no numbers");
    const std::int64_t columns = (numbers_ + missing_.count) / rows_;
    table_.info.shape = columns == 1 ? compare::Shape{rows_} : compare::Shape{rows_, columns};
    table_.rows = rows_;
    table_.decimal_mark = choose_decimal_mark();
    table_.info.type = type_ ? *type_ : choose_type();
    table_.words = {label_hash_.hex(), remark_hash_.hex()};
    if (!layout_.doubtful_rows.empty()) remarks_.add_doubtful_rows(layout_.doubtful_rows);
    table_.remarks = std::move(remarks_.tensors);
    note_lost_digits();
    note_what_was_met();
    return table_;
  }

 private:
  template <class... Arguments>
  void note(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    table_.notes.push_back(fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  // Whether `test(row, field)` holds all down some columns. Most tables fail it at once.
  template <class Test>
  bool columns_hold(std::size_t first, std::size_t end, const Test& test) const {
    Records records = layout_.body_records();
    for (std::int64_t row = 0; records.next_row(); ++row) {
      for (std::size_t column = 0; column < end; ++column) {
        const std::optional<std::string_view> field = records.next_field();
        if (!field) break;
        if (column >= first && !test(row, *field)) return false;
      }
    }
    return true;
  }

  // As separators at the start or end of every line leave.
  [[nodiscard]] bool is_margin(std::size_t column) const {
    if (column < layout_.names.size() && !layout_.names[column].empty()) return false;
    return columns_hold(column, column + 1,
                        [](std::int64_t, std::string_view field) { return field.empty(); });
  }

  [[nodiscard]] bool index_counts_from(std::int64_t start) const {
    return columns_hold(0, 1, [start](auto row, auto field) {
      const Number number(field, '.');
      return number.is_number() && number.value() == static_cast<double>(start + row);
    });
  }

  // pandas prints no float as an integer, so its default names stand out.
  void settle_counting_row() {
    const auto is_no_integer = [](std::int64_t row, std::string_view field) {
      return row == 0 || Number(field, '.').spelling() != Spelling::integer;
    };
    if (layout_.width == 1 || !columns_hold(0, layout_.width, is_no_integer)) {
      note("line {}, {}, is read as data, though pandas writes such a header; begin it with # if it is one",
           layout_.first_line, excerpt(layout_.body));
      return;
    }
    Records records = layout_.body_records();
    records.next_row();
    records.next_row();
    layout_.header_line = std::exchange(layout_.first_line, records.line());
    layout_.body = records.from_row();
    layout_.preamble = {layout_.preamble.begin(), layout_.body.begin()};
  }

  void choose_header_and_columns() {
    if (layout_.starts_by_counting) settle_counting_row();
    constexpr std::size_t kMaxMargin = 16;  // Each costs a pass.
    std::size_t& first = table_.first_column;
    std::size_t& end = table_.end_column = layout_.width;
    while (end > 1 && layout_.width - end < kMaxMargin && is_margin(end - 1)) --end;
    while (first + 1 < end && first < kMaxMargin && is_margin(first)) ++first;
    if (end - first < layout_.width) {
      note("{} empty and unnamed column(s) at the edge are not read as NaN, but skipped",
           layout_.width - (end - first));
    }
    if (!layout_.has_index || first > 0 || end == 1) return;
    if (index_counts_from(0) || index_counts_from(1)) {
      first = 1;
      note("column 1 has no name and counts the rows, so it is skipped as an index");
    } else if (columns_hold(0, 1, [](auto, auto field) {
                 return Number(field, '.').spelling() == Spelling::integer;
               })) {
      layout_.labels[0] = true;
    }
  }

  void skip(std::int64_t line, std::string_view text) {
    if (text.empty()) return;
    comments_.add(line, text);
    remark_hash_.add(text);
  }

  // A manifest of version 1 has none, and so no limit on them.
  void add_remark(std::string_view text, bool is_comment = true) {
    if (!as_manifest_v1_ || remarks_.tensors.empty()) remarks_.add(text, is_comment);
  }

  // Adds a row to the header, if it has a name for each column. R and pandas leave out that of the index.
  bool add_names(std::vector<std::string_view> names, bool is_certain) {
    if (is_certain && names.size() + 1 == layout_.width) names.insert(names.begin(), "");
    if (names.size() != layout_.width) return false;
    const auto read = std::span(names).subspan(table_.first_column, table_.end_column - table_.first_column);
    if (read[0] == "Unnamed: 0") read[0] = "";
    // pandas' default names only count the columns.
    const bool counts = read.back() == std::to_string(read.size() - 1) || (read.size() > 1 && read[1] == "0");
    table_.header += header_row(read, is_certain && !counts);
    return true;
  }

  // numpy.savetxt writes its header as a comment, with any separator.
  bool add_commented_names(std::string_view comment) {
    comment.remove_prefix(std::min(comment.size(), comment.find_first_not_of("# ")));
    return std::ranges::any_of(std::array{layout_.separator, ',', kBlanks}, [&](char separator) {
      Records records(comment, separator);
      return layout_.width > 1 && records.next_row() && add_names(fields_of(records), false);
    });
  }

  static std::vector<std::string_view> fields_of(Records& records) {
    std::vector<std::string_view> fields;
    while (const auto field = records.next_field()) fields.push_back(*field);
    return fields;
  }

  void read_preamble() {
    constexpr int kMostHeaderRows = 16;
    int header_rows = 0;
    Records records(layout_.preamble, layout_.separator);
    records.on_skipped = [&](std::int64_t line, std::string_view text) {
      skip(line, text);
      const bool is_names = !text.empty() && layout_.header_line == 0 && header_rows < kMostHeaderRows &&
                            add_commented_names(text);
      if (is_names) ++header_rows;
      if (!is_names || Remarks::has_numbers(text)) add_remark(text);
    };
    while (records.next_row()) {
      const std::int64_t line = records.line();
      if (line == layout_.header_line) {
        note("line {}, {}, is a header, not data", line, excerpt(records.from_row()));
      } else {
        titles_.add(line, records.from_row());
      }
      const std::string_view row = records.from_row();
      const std::vector<std::string_view> fields = fields_of(records);
      if (line == layout_.header_line)
        table_.is_padded |= fields.back().size() < records.whole_field().size() || row.starts_with(' ');
      for (const std::string_view field : fields) remark_hash_.add(field);
      const bool is_names = layout_.header_line > 0 && line >= layout_.header_line && add_names(fields, true);
      if (!is_names) add_remark(fmt::to_string(fmt::join(fields, " ")), false);
    }
  }

  void read_body() {
    Records records = layout_.body_records();

    records.on_skipped = [this](std::int64_t line, std::string_view text) {
      skip(line, text);
      text.empty() ? blanks_.add(line) : add_remark(text);
    };
    for (; records.next_row(); ++rows_) read_row(records);
  }

  void read_row(Records& records) {
    const std::int64_t line = records.line();
    std::size_t width = 0;
    bool is_empty = true;
    for (; const auto field = records.next_field(); ++width) {
      is_empty &= field->empty();
      if (layout_.is_label(width)) {
        label_hash_.add(*field);
      } else if (table_.reads(width)) {
        table_.is_padded |= field->size() < records.whole_field().size();
        read_field(*field, line, width);
      }
    }
    if (width != layout_.width) {
      throw BadTable(fmt::format("line {}, {}, has {} field(s), but line {} has {}", line,
                                 excerpt(records.from_row()), width, layout_.first_line, layout_.width));
    }
    if (is_empty) empty_rows_.add(line);
  }

  void read_field(std::string_view field, std::int64_t line, std::size_t column) {
    const auto fail = [&](std::string_view fault) {
      return BadTable(fmt::format("line {}, column {}: {} {}", line, column + 1, excerpt(field), fault));
    };
    const Number with_point(field, '.');
    std::optional<Number> with_comma;
    if (with_point.is_word() || field.find(',') != std::string_view::npos ||
        (!points_ && field.find('.') != std::string_view::npos)) {
      with_comma.emplace(field, ',');
      if (with_point.is_word() && with_comma->is_word()) throw fail("is not a number");
      const bool has_comma = field.find(',') != std::string_view::npos;
      (with_point.is_word()    ? commas_
       : with_comma->is_word() ? points_
       : has_comma             ? open_commas_
                               : open_points_)
          .add(line, field);
    }
    const Number& number = with_point.is_word() ? *with_comma : with_point;
    if (number.spelling() == Spelling::out_of_range) throw fail("is outside the range of f64");
    if (number.spelling() == Spelling::missing) return missing_.add(line, field);
    ++numbers_;
    if (number.spelling() == Spelling::truth) truths_.add(line, field);
    if (number.spelling() == Spelling::complex) complex_.add(line, field);
    if (number.spelling() != Spelling::integer) fractions_.add(line, field);
    if (!number.nan_payloads().empty()) payloads_.add(line, field);
    if (number.is_integer_beyond_f64()) long_integers_.add(line, field);
    if (!type_ && !long_fractions_ && number.spelling() != Spelling::integer &&
        !number.digits_beyond_f64().empty())
      long_fractions_.add(line, field);
    if (number.spelling() == Spelling::integer && (number.value() < 0 || number.value() >= 0x1p63)) {
      std::array<std::byte, sizeof(std::int64_t)> unused{};
      beyond_i64_ |= std::abs(number.value()) >= 0x1p63 && !number.store(ElementType::i64, unused.data());
      beyond_u64_ |= number.value() < 0 || !number.store(ElementType::u64, unused.data());
    }
  }

  char choose_decimal_mark() {
    if (points_ && commas_) {
      throw BadTable(
          fmt::format("{} has a decimal point, but {} has a decimal comma", points_.first(), commas_.first()),
          BadTable::Kind::ambiguous);
    }
    if (open_commas_ && !points_ && !commas_ && (layout_.separator != ';' || open_points_)) {
      throw BadTable(
          fmt::format("the comma of {} may mark decimals or thousands, and no other number tells which. "
                      "Save it with decimal points, and without thousands",
                      open_commas_.first()),
          BadTable::Kind::ambiguous);
    }
    const bool by_comma = commas_ || (open_commas_ && !points_);
    if (by_comma) note("commas mark decimals, as in {}", (commas_ ? commas_ : open_commas_).first());
    if (const Sighting& grouped = by_comma ? open_points_ : open_commas_) {
      note("{} mark thousands in {}", by_comma ? "points" : "commas", grouped.all());
    } else if (open_points_ && !points_ && layout_.separator == ';') {
      note("the point of {} marks decimals, not thousands", open_points_.first());
    }
    if (layout_.separator == ',' && layout_.width == 2 && !fractions_ && layout_.header_line == 0) {
      note("{} is two integers, not one number with a decimal comma",
           Sighting{1, layout_.first_line, layout_.body}.first());
    }
    return by_comma ? ',' : '.';
  }

  ElementType choose_type() {
    if (!long_integers_ || fractions_ || missing_ || (beyond_i64_ && beyond_u64_))
      return complex_ ? ElementType::c128 : ElementType::f64;
    const ElementType type = beyond_i64_ ? ElementType::u64 : ElementType::i64;
    note("read as {}, because f64 cannot hold {}", compare::name(type), long_integers_.first());
    return type;
  }

  void note_lost_digits() {
    if (payloads_) {
      table_.lost_digits = compare::Role::digits;
      note("the payloads of NaNs are hashed into the tensor \"digits\": {}", payloads_.all());
    }
    const Sighting& lost = long_integers_ ? long_integers_ : long_fractions_;
    if (type_ || !lost || is_integer_type(table_.info.type)) return;
    table_.lost_digits = long_integers_ ? compare::Role::value : compare::Role::digits;
    note(
        "f64 cannot hold {}. Further digits are hashed into the tensor \"digits\"; --dtype f64 "
        "rounds them away",
        lost.first());
  }

  void note_what_was_met() {
    if (titles_) note("set aside as titles: {}", titles_.all());
    if (comments_) note("set aside as comments: {}", comments_.all());
    if (blanks_) note("skipped as blank, not read as NaN: {}", blanks_.all());
    if (empty_rows_)
      note("read as rows of NaN, as pandas writes them; delete them if they are just empty: {}",
           empty_rows_.all());
    if (missing_) note("empty or missing values are read as NaN: {}", missing_.all());
    if (truths_) note("true and false are read as 1 and 0: {}", truths_.all());
    if (type_ && type_ != ElementType::f64) note("read as {}, to the nearest value", compare::name(*type_));
    if (type_ == ElementType::f64 && long_integers_) note("rounded to f64: {}", long_integers_.all());
    std::vector<std::size_t> labels;
    for (std::size_t column = 0; column < layout_.labels.size(); ++column) {
      if (layout_.labels[column]) labels.push_back(column + 1);
    }
    if (labels.empty()) return;
    note(
        "labels, not numbers, are in column {}. Each row's are hashed into the tensor \"labels\", which "
        "--ignore labels leaves out",
        fmt::join(labels, ", "));
  }

  std::optional<ElementType> type_;
  bool as_manifest_v1_;
  Remarks remarks_;
  Table table_;
  Layout& layout_ = table_.layout;
  WordHash label_hash_;
  WordHash remark_hash_;
  std::int64_t rows_ = 0;
  std::int64_t numbers_ = 0;
  bool beyond_i64_ = false;
  bool beyond_u64_ = false;
  Sighting titles_, comments_, blanks_, empty_rows_;
  Sighting missing_, truths_, complex_, fractions_, long_integers_, long_fractions_, payloads_;
  // Numbers that prove their decimal mark, such as 0.5, and those that leave it open, such as 1.234.
  Sighting points_, commas_, open_points_, open_commas_;
};

}  // namespace

Table survey_table(std::string_view text, const ReadOptions& options, bool is_meant_as_table) {
  try {
    return Survey(text, options, EvenColumn::numbers).run();
  } catch (const BadTable& fault) {
    if (!is_meant_as_table || options.as_manifest_v1 || fault.kind != BadTable::Kind::malformed) throw;
    try {
      return Survey(text, options, EvenColumn::labels).run();
    } catch (const BadTable&) {
      throw BadTable(fault.what());
    }
  }
}

}  // namespace repro::dumps::text
