#include "src/dumps/text/records.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "src/dumps/text/number.hpp"

namespace repro::dumps::text {
namespace {

bool is_line_end(char letter) { return letter == '\n' || letter == '\r'; }
bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }

std::string_view first_line(std::string_view text) {
  return {text.begin(), std::ranges::find_if(text, is_line_end)};
}

}  // namespace

inline bool Records::is_padding(char letter) const {
  return letter == ' ' || (letter == '\t' && separator_ != '\t');
}

// A comment after data is set off by blanks, because labels may hold '#'.
inline bool Records::ends_row(std::size_t at) const {
  if (at == rest_.size() || is_line_end(rest_[at])) return true;
  return rest_[at] == '#' && rest_.substr(at).starts_with("# ") && rest_.data() + at != from_row_.data() &&
         is_padding(*(rest_.data() + at - 1));
}

inline bool Records::ends_field(std::size_t at) const {
  return ends_row(at) || (separator_ == kBlanks ? is_blank(rest_[at]) : rest_[at] == separator_);
}

inline void Records::skip_padding() {
  while (!rest_.empty() && is_padding(rest_.front())) rest_.remove_prefix(1);
}

void Records::finish_line() {
  const std::string_view tail = first_line(rest_);
  if (on_skipped && (!in_row_ || !tail.empty())) on_skipped(line_, tail);
  rest_.remove_prefix(tail.size());
  rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, rest_.size()));
  ++line_;
  in_row_ = false;
}

bool Records::next_row() {
  while (in_row_) next_field();
  while (!rest_.empty()) {
    from_row_ = rest_;
    skip_padding();
    if (rest_.empty()) break;
    const bool is_comment =
        rest_.starts_with(labels_come_first ? "# " : "#") && !starts_with_spreadsheet_error(rest_);
    if (rows_are_named) {
      const auto* filled = std::ranges::find_if(
          rest_, [this](char letter) { return letter != separator_ && !is_blank(letter); });
      if (filled == rest_.end() || is_line_end(*filled)) rest_ = {filled, rest_.end()};
    }
    if (!is_comment && !ends_row(0)) {
      row_line_ = line_;
      field_start_ = from_row_.data();
      in_row_ = true;
      return true;
    }
    finish_line();
  }
  return false;
}

// Quotes that do not enclose a whole field are ordinary characters.
std::optional<std::string_view> Records::take_quoted() {
  if (!rest_.starts_with('"')) return std::nullopt;
  std::size_t close = rest_.find('"', 1);
  while (close != std::string_view::npos && rest_.substr(close).starts_with("\"\"")) {
    close = rest_.find('"', close + 2);
  }
  if (close == std::string_view::npos) return std::nullopt;
  std::size_t end = close + 1;
  while (!ends_field(end) && is_padding(rest_[end])) ++end;
  if (!ends_field(end)) return std::nullopt;
  const std::string_view field = rest_.substr(1, close - 1);
  line_ += std::ranges::count(field, '\n');
  rest_.remove_prefix(end);
  return field;
}

std::string_view Records::take_bare() {
  std::size_t end = 0;
  // Most characters are digits, points or signs, which end no field.
  while ((end < rest_.size() && rest_[end] >= '-' && rest_[end] <= '9') || !ends_field(end)) ++end;
  const std::string_view field = rest_.substr(0, end);
  rest_.remove_prefix(end);
  return field;
}

std::optional<std::string_view> Records::next_field() {
  if (!in_row_) return std::nullopt;
  skip_padding();
  const std::optional<std::string_view> quoted = take_quoted();
  std::string_view field = quoted ? *quoted : take_bare();
  was_quoted_ = quoted.has_value();
  whole_field_ = quoted || separator_ == kBlanks ? field : std::string_view(field_start_, field.end());
  while (!field.empty() && is_blank(field.front())) field.remove_prefix(1);
  while (!field.empty() && is_blank(field.back())) field.remove_suffix(1);
  skip_padding();
  if (ends_row(0)) {
    finish_line();
  } else if (separator_ != kBlanks) {
    rest_.remove_prefix(1);
  }
  field_start_ = rest_.data();
  return field;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kShownBytes = 60;
  const std::string_view line = first_line(text.substr(0, kShownBytes + 1));
  return fmt::format("{:?}{}", line.substr(0, kShownBytes), line.size() > kShownBytes ? "..." : "");
}

}  // namespace repro::dumps::text
