// One field of a table: what it spells, and its bits in an element type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "src/compare/element_type.hpp"

namespace repro::dumps::text {

enum class Spelling : std::uint8_t {
  word,
  missing,  // empty, NA and the like
  truth,
  integer,
  real,
  complex,
  out_of_range,  // of f64
};

// It refers to the field's text, and to itself.
class Number {
 public:
  // `decimal_mark` is '.' or ','. The other may group thousands.
  Number(std::string_view field, char decimal_mark);
  Number(const Number&) = delete;
  Number& operator=(const Number&) = delete;

  [[nodiscard]] Spelling spelling() const { return spelling_; }
  [[nodiscard]] double value() const { return value_; }
  [[nodiscard]] bool is_word() const { return spelling_ == Spelling::word; }
  [[nodiscard]] bool is_number() const { return spelling_ > Spelling::missing; }
  [[nodiscard]] bool is_integer_beyond_f64() const;
  // The significant digits, if they say more than the nearest f64 does. Empty if they are a print of that
  // f64.
  [[nodiscard]] std::string digits_beyond_f64() const;
  // What "nan(0x1)" has in its brackets, which `store` drops. Empty for the usual NaN, and for numbers.
  [[nodiscard]] std::string nan_payloads() const;

  // Rounds to nearest even, and writes at most 16 bytes. False if the type has no such value: a fraction for
  // an integer, or a finite number that would become infinite.
  bool store(compare::ElementType type, std::byte* out) const;

 private:
  bool parse(std::string_view text);
  bool parse_complex(std::string_view text);
  bool parse_name(std::string_view text);
  template <class Integer>
  bool store_integer(std::byte* out) const;

  Spelling spelling_ = Spelling::word;
  double value_ = 0;
  double imaginary_ = 0;
  std::string_view digits_;  // as from_chars takes them
  std::string_view imaginary_digits_;
  std::string respelled_;
};

// An element of the tensor "digits". 0 if there are none.
std::uint64_t hash_of_digits(std::string_view digits);

// Whether Number::store knows the type.
bool can_round_to(compare::ElementType type);
bool is_integer_type(compare::ElementType type);

// Such as #N/A, which is a cell and no comment.
bool starts_with_spreadsheet_error(std::string_view text);

}  // namespace repro::dumps::text
