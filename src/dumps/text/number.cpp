#include "src/dumps/text/number.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "repro/detail/term.hpp"
#include "src/support/hash.hpp"

namespace repro::dumps::text {
namespace {

using compare::ElementType;
using namespace std::string_view_literals;

// Every f64 can be printed exactly in fewer.
constexpr std::size_t kMaxNumberBytes = 4096;
constexpr double kLargestExactInteger = 0x1p53;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
char lower(char letter) { return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | ' ') : letter; }
bool spells(std::string_view text, std::string_view name) {
  return std::ranges::equal(text, name, {}, lower);
}

template <class Value, class... Format>
std::errc read_all(std::string_view text, Value& value, Format... format) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, format...);
  return end == text.end() ? error : std::errc::invalid_argument;
}

bool remove_prefix(std::string_view& text, std::string_view prefix) {
  // The first letter settles most cases, without a call to memcmp.
  const bool found = text.starts_with(prefix.front()) && text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

// Rewrites signs, thousands, decimal commas and Fortran's exponents for from_chars. Empty if they are amiss.
std::string respell(std::string_view text, char decimal_mark) {
  std::string plain;
  if (remove_prefix(text, "-") || remove_prefix(text, "\u2212")) {
    plain = "-";
  } else {
    remove_prefix(text, "+");
  }
  if (text.starts_with('-')) return {};
  const std::string_view leading = take_digits(text);
  plain += leading;
  const std::array group_marks{
      decimal_mark == '.' ? ","sv : "."sv, "'"sv, "\u2019"sv, " "sv, "\u00a0"sv, "\u202f"sv};
  const auto takes = [&text](std::string_view mark) { return remove_prefix(text, mark); };
  while (std::ranges::any_of(group_marks, takes)) {
    const std::string_view group = take_digits(text);
    if (leading.empty() || leading.size() > 3 || leading.front() == '0' || group.size() != 3) return {};
    plain += group;
  }
  if (remove_prefix(text, {&decimal_mark, 1})) plain.append(".").append(take_digits(text));
  if (text.starts_with('.')) return {};
  if (remove_prefix(text, "D") || remove_prefix(text, "d")) plain += 'e';
  return plain.append(text);
}

template <class Value>
bool put(Value value, std::byte* out) {
  std::memcpy(out, &value, sizeof value);
  return true;
}

// A NaN gets the bits that NumPy and PyTorch give it, with the printed sign.
bool store_float(double value, DType dtype, std::byte* out) {
  const std::uint64_t sign = std::uint64_t{1} << (8 * size_of(dtype) - 1);
  const int fraction_bits = detail::fraction_bits(dtype);
  const std::uint64_t infinity = (sign - 1) >> fraction_bits << fraction_bits;
  const std::uint64_t nan =
      infinity | std::uint64_t{1} << (fraction_bits - 1) | (std::signbit(value) ? sign : 0);
  const std::uint64_t bits = std::isnan(value) ? nan : detail::encode(detail::term_of(value), dtype);
  std::memcpy(out, &bits, size_of(dtype));
  return (bits & (sign - 1)) != infinity || std::isinf(value);
}

// Of "-0.01250e3" they are 125. Every number of a table may come here, so nothing is copied.
class SignificantDigits {
 public:
  explicit SignificantDigits(std::string_view printed) {
    remove_prefix(printed, "-");
    is_hex = remove_prefix(printed, "0x") || remove_prefix(printed, "0X");
    printed = printed.substr(0, std::min(printed.find(is_hex ? 'p' : 'e'), printed.find(is_hex ? 'P' : 'E')));
    const auto is_filler = [](char letter) { return letter == '0' || letter == '.'; };
    while (!printed.empty() && is_filler(printed.front())) printed.remove_prefix(1);
    while (!printed.empty() && is_filler(printed.back())) printed.remove_suffix(1);
    head_ = printed.substr(0, printed.find('.'));
    tail_ = printed.substr(std::min(printed.size(), head_.size() + 1));
  }

  [[nodiscard]] std::size_t count() const { return head_.size() + tail_.size(); }
  [[nodiscard]] std::string text() const { return std::string(head_).append(tail_); }

  bool operator==(const SignificantDigits& other) const {
    if (head_.size() > other.head_.size()) return other == *this;
    const std::string_view between = other.head_.substr(head_.size());
    return other.head_.starts_with(head_) && tail_.starts_with(between) &&
           tail_.substr(between.size()) == other.tail_;
  }

  bool is_hex = false;

 private:
  std::string_view head_, tail_;  // around the point
};

std::string digits_beyond(std::string_view printed, double value) {
  constexpr std::size_t kHexDigitsOfF64 = 14;
  const std::size_t safe_digits =
      std::fpclassify(value) == FP_SUBNORMAL ? 0 : std::numeric_limits<double>::digits10;
  if (printed.size() <= safe_digits || !std::isfinite(value)) return {};
  const SignificantDigits digits(printed);
  if (digits.is_hex) return digits.count() > kHexDigitsOfF64 ? digits.text() : "";
  if (digits.count() <= safe_digits) return {};
  const auto is_printed_by = [&](auto... precision) {
    std::array<char, kMaxNumberBytes + 16> text;
    const char* end =
        std::to_chars(text.begin(), text.end(), value, std::chars_format::scientific, precision...).ptr;
    return SignificantDigits({text.data(), end}) == digits;
  };
  // Rounded to as many digits; the shortest; or Grisu's, which many JSON writers print and is not always
  // either.
  const bool is_a_print = is_printed_by(static_cast<int>(digits.count()) - 1) || is_printed_by() ||
                          SignificantDigits(nlohmann::json(value).dump()) == digits;
  return is_a_print ? "" : digits.text();
}

std::string nan_payload(std::string_view printed) {
  const std::size_t bracket = printed.find('(');
  if (bracket == std::string_view::npos) return {};
  std::string payload(printed.substr(bracket + 1, printed.size() - bracket - 2));
  std::ranges::transform(payload, payload.begin(), lower);
  std::string_view digits = payload;
  const int base = remove_prefix(digits, "0x") ? 16 : digits.starts_with('0') ? 8 : 10;
  if (std::uint64_t bits = 0; read_all(digits, bits, base) == std::errc())
    return bits == 0 ? "" : std::to_string(bits);
  return payload == "ind" ? "" : payload;  // Microsoft's name for the usual NaN
}

}  // namespace

Number::Number(std::string_view field, char decimal_mark) {
  if (field.size() > kMaxNumberBytes) return;
  if ((decimal_mark == '.' && parse(field)) || parse_name(field)) return;
  respelled_ = respell(field, decimal_mark);
  if (!parse(respelled_) && decimal_mark == '.') parse_complex(field);
}

bool Number::parse(std::string_view text) {
  const bool negative = text.starts_with('-');
  const std::string_view magnitude = text.substr(negative ? 1 : 0);
  const bool is_hex =
      spells(magnitude.substr(0, 2), "0x") && magnitude.find_first_of("pP") != std::string_view::npos;
  const std::errc error =
      is_hex ? read_all(magnitude.substr(2), value_, std::chars_format::hex) : read_all(text, value_);
  if (error == std::errc::invalid_argument) return false;
  if (is_hex && negative) value_ = -value_;
  digits_ = text;
  spelling_ = error != std::errc()                       ? Spelling::out_of_range
              : std::ranges::all_of(magnitude, is_digit) ? Spelling::integer
                                                         : Spelling::real;
  return true;
}

bool Number::parse_name(std::string_view text) {
  const auto is = [text](std::string_view name) { return spells(text, name); };
  if (std::ranges::any_of(std::array{""sv, "na"sv, "n/a"sv, "#n/a"sv, "<na>"sv, "null"sv, "none"sv}, is)) {
    spelling_ = Spelling::missing;
    value_ = std::numeric_limits<double>::quiet_NaN();
  } else if (is("true") || is("false")) {
    spelling_ = Spelling::truth;
    value_ = is("true") ? 1 : 0;
  }
  return !is_word();
}

// As Python prints them: (1.5-2j) or 2j. Older NumPy writes (1.5+-2j).
bool Number::parse_complex(std::string_view text) {
  if (text.ends_with(')') && remove_prefix(text, "(")) text.remove_suffix(1);
  if (!text.ends_with('j')) return false;
  text.remove_suffix(1);
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value_);
  if (error != std::errc()) return false;
  std::string_view imaginary(end, text.end());
  digits_ = {text.begin(), end};
  imaginary_digits_ = imaginary.substr(imaginary.starts_with('+') ? 1 : 0);
  if (imaginary.empty()) {
    std::swap(digits_, imaginary_digits_);
    imaginary_ = std::exchange(value_, 0);
  } else if (!(remove_prefix(imaginary, "+") || imaginary.starts_with('-')) ||
             read_all(imaginary, imaginary_) != std::errc()) {
    return false;
  }
  spelling_ = Spelling::complex;
  return true;
}

bool Number::is_integer_beyond_f64() const {
  if (spelling_ != Spelling::integer || std::abs(value_) < kLargestExactInteger) return false;
  std::array<char, std::numeric_limits<double>::max_exponent10 + 1> held{};
  const auto printed = std::to_chars(held.begin(), held.end(), std::abs(value_), std::chars_format::fixed, 0);
  return digits_.substr(digits_.find_first_not_of("-0")) != std::string_view(held.data(), printed.ptr);
}

std::string Number::digits_beyond_f64() const {
  if (spelling_ == Spelling::integer) return is_integer_beyond_f64() ? SignificantDigits(digits_).text() : "";
  if (spelling_ == Spelling::real) return digits_beyond(digits_, value_);
  if (spelling_ != Spelling::complex) return {};
  const std::string both =
      digits_beyond(digits_, value_) + ' ' + digits_beyond(imaginary_digits_, imaginary_);
  return both.size() > 1 ? both : "";
}

std::string Number::nan_payloads() const {
  if (!std::isnan(value_) && !std::isnan(imaginary_)) return {};
  const std::string both = nan_payload(digits_) + ' ' + nan_payload(imaginary_digits_);
  return both.size() > 1 ? "nan " + both : "";
}

template <class Integer>
bool Number::store_integer(std::byte* out) const {
  using Limits = std::numeric_limits<Integer>;
  if (spelling_ == Spelling::integer && value_ != 0) {
    Integer exact = 0;
    return read_all(digits_, exact) == std::errc() && put(exact, out);
  }
  // savetxt prints integers as 1.000000000000000000e+00.
  return value_ == std::trunc(value_) && value_ >= static_cast<double>(Limits::min()) &&
         value_ < std::ldexp(1.0, Limits::digits) && put(static_cast<Integer>(value_), out);
}

bool Number::store(ElementType type, std::byte* out) const {
  if (spelling_ == Spelling::word || spelling_ == Spelling::out_of_range) return false;
  const auto store_pair = [&](DType part) {
    return store_float(value_, part, out) && store_float(imaginary_, part, out + size_of(part));
  };
  if (type == ElementType::c32) return store_pair(DType::f16);
  if (type == ElementType::c64) return store_pair(DType::f32);
  if (type == ElementType::c128) return store_pair(DType::f64);
  if (spelling_ == Spelling::complex) return false;
  // By way of f64, 7.038531e-26 would be rounded twice, to the wrong f32.
  if (float single = 0; type == ElementType::f32 && read_all(digits_, single) == std::errc()) {
    return store_float(single, DType::f32, out);
  }
  switch (type) {
    case ElementType::f64: return put(value_, out);
    case ElementType::boolean: return (value_ == 0 || value_ == 1) && put(value_ == 1, out);
    case ElementType::i8: return store_integer<std::int8_t>(out);
    case ElementType::i16: return store_integer<std::int16_t>(out);
    case ElementType::i32: return store_integer<std::int32_t>(out);
    case ElementType::i64: return store_integer<std::int64_t>(out);
    case ElementType::u8: return store_integer<std::uint8_t>(out);
    case ElementType::u16: return store_integer<std::uint16_t>(out);
    case ElementType::u32: return store_integer<std::uint32_t>(out);
    case ElementType::u64: return store_integer<std::uint64_t>(out);
    default: return store_float(value_, compare::library_dtype(type).value(), out);
  }
}

std::uint64_t hash_of_digits(std::string_view digits) {
  if (digits.empty()) return 0;
  support::Hash hash;
  hash.add(std::as_bytes(std::span(digits)));
  return hash.low_bits();
}

bool can_round_to(ElementType type) { return type <= ElementType::f64 || is_complex(type); }

bool is_integer_type(ElementType type) { return type <= ElementType::u64; }

bool starts_with_spreadsheet_error(std::string_view text) {
  const std::array errors{"#n/a"sv, "#num!"sv, "#div/0!"sv, "#value!"sv, "#ref!"sv, "#name?"sv, "#null!"sv};
  return std::ranges::any_of(errors,
                             [text](auto error) { return spells(text.substr(0, error.size()), error); });
}

}  // namespace repro::dumps::text
