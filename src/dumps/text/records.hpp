// Cuts text into rows and fields, in place.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace repro::dumps::text {

// As a separator, any run of spaces and tabs.
inline constexpr char kBlanks = ' ';

class Records {
 public:
  // `text` begins at line `first_line` of its file.
  Records(std::string_view text, char separator, std::int64_t first_line = 1)
      : rest_(text), separator_(separator), line_(first_line) {}

  // Moves to the next row, past the rest of this one, blank lines and comments. False at the end.
  bool next_row();
  // Without its padding and its quotes. Nothing at the end of the row.
  std::optional<std::string_view> next_field();

  // The last field with its blanks: those within its quotes, or else its padding.
  [[nodiscard]] std::string_view whole_field() const { return whole_field_; }
  [[nodiscard]] bool was_quoted() const { return was_quoted_; }

  // Where the row began, and all the text from there on.
  [[nodiscard]] std::int64_t line() const { return row_line_; }
  [[nodiscard]] std::string_view from_row() const { return from_row_; }

  // If so, only "# " begins a comment.
  bool labels_come_first = false;
  // If so, a line of separators alone counts as blank.
  bool rows_are_named = false;
  // Hears of each comment, and of each blank line as empty text.
  std::function<void(std::int64_t line, std::string_view text)> on_skipped;

 private:
  void skip_padding();
  void finish_line();
  std::optional<std::string_view> take_quoted();
  std::string_view take_bare();
  [[nodiscard]] bool is_padding(char letter) const;
  [[nodiscard]] bool ends_field(std::size_t at) const;
  [[nodiscard]] bool ends_row(std::size_t at) const;

  std::string_view rest_;
  std::string_view from_row_;
  std::string_view whole_field_;
  const char* field_start_ = nullptr;
  bool was_quoted_ = false;
  char separator_;
  std::int64_t line_;
  std::int64_t row_line_ = 0;
  bool in_row_ = false;
};

// The start of the text's first line, in quotes, with control characters escaped.
std::string excerpt(std::string_view text);

}  // namespace repro::dumps::text
