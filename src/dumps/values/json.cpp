#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/readers.hpp"
#include "src/dumps/text/number.hpp"
#include "src/dumps/values/value_tree.hpp"

namespace repro::dumps {
namespace {

constexpr std::uint64_t kMaxJsonBytes = 256 << 20;
constexpr std::string_view kJsonSpace = " \t\r\n";

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

// Python writes NaN and Infinity, which are no JSON, and the parser refuses 1e400. Each becomes a null here,
// and gets its value back later.
struct StrictJson {
  explicit StrictJson(std::string_view given) {
    using Constant = std::pair<std::string_view, std::optional<double>>;
    static constexpr auto kConstants = std::to_array<Constant>(
        {{"null", std::nullopt}, {"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}});
    text.reserve(given.size());
    std::int64_t depth = 0;
    while (!given.empty()) {
      const auto* constant = std::ranges::find_if(
          kConstants, [given](const Constant& known) { return given.starts_with(known.first); });
      if (constant != kConstants.end()) {
        nulls.push_back(constant->second);
        text += "null";
        given.remove_prefix(constant->first.size());
        continue;
      }
      const char first = given[0];
      const std::size_t length = first == '"' ? string_length(given) : token_length(given);
      const std::string_view token = given.substr(0, length);
      given.remove_prefix(length);
      if (first != '"' && is_beyond_f64(token)) {
        huge_numbers[nulls.size()] = token;
        nulls.emplace_back();
        text += "null";
        continue;
      }
      text += token;
      depth += first == '[' || first == '{' ? 1 : first == ']' || first == '}' ? -1 : 0;
      if (std::cmp_greater(depth, kMaxTreeDepth)) refuse("its values nest more than {} deep", kMaxTreeDepth);
      if (depth == 0 && (first == '\n' || first == '}' || first == ']')) end_document();
    }
    end_document();
  }

  std::string text;
  std::deque<std::size_t> document_ends;
  std::deque<std::optional<double>> nulls;
  std::map<std::size_t, std::string> huge_numbers;  // by their places in `nulls`

 private:
  static std::size_t string_length(std::string_view rest) {
    std::size_t at = 1;
    while (at < rest.size() && rest[at] != '"') at += rest[at] == '\\' ? 2 : 1;
    return std::min(at + 1, rest.size());
  }

  static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

  // A whole number, or else one character.
  static std::size_t token_length(std::string_view rest) {
    if (rest[0] != '-' && !is_digit(rest[0])) return 1;
    const auto is_in_number = [](char letter) {
      return is_digit(letter) || letter == '.' || letter == '-' || letter == '+' || letter == 'e' ||
             letter == 'E';
    };
    return std::ranges::find_if_not(rest, is_in_number) - rest.begin();
  }

  // That takes an exponent of three digits, or very many digits before it.
  static bool is_beyond_f64(std::string_view token) {
    constexpr std::size_t kLongNumberBytes = 200;
    const std::size_t exponent = std::min({token.find('e'), token.find('E'), token.size()});
    if (token.size() - exponent <= 3 && token.size() < kLongNumberBytes) return false;
    double value = 0;
    const auto [end, error] = std::from_chars(token.begin(), token.end(), value);
    return end == token.end() && error == std::errc::result_out_of_range;
  }

  void end_document() {
    const std::size_t start = document_ends.empty() ? 0 : document_ends.back();
    const bool is_blank = text.find_first_not_of(kJsonSpace, start) == std::string::npos;
    if (!is_blank) document_ends.push_back(start);
    if (!document_ends.empty()) document_ends.back() = text.size();
    // Blank lines at the start stay in the text, and must not be searched again.
    if (document_ends.empty()) text.clear();
  }
};

class TreeBuilder : public nlohmann::json::json_sax_t {
 public:
  explicit TreeBuilder(const InputFile& file) : source_(checked_text(file)) {
    if (source_.document_ends.empty()) reject("it is empty");
    if (source_.document_ends.size() > 1) tree.begin_list();
    for (const std::size_t end : source_.document_ends) {
      nlohmann::json::sax_parse(std::string_view(source_.text).substr(start_, end - start_), this);
      start_ = end;
    }
    if (source_.document_ends.size() > 1) tree.end();
  }

  ValueTree tree;

  bool null() override {
    const auto huge = source_.huge_numbers.find(nulls_read_);
    const std::optional<double> value = source_.nulls.at(nulls_read_++);
    if (huge != source_.huge_numbers.end()) {
      tree.add_word(huge->second);
    } else {
      value ? tree.add_real(*value) : tree.add_null();
    }
    return true;
  }
  bool boolean(bool value) override {
    tree.add_boolean(value);
    return true;
  }
  // Only a number with a minus sign comes here.
  bool number_integer(std::int64_t value) override {
    value == 0 ? tree.add_real(-0.0) : tree.add_integer(value);
    return true;
  }
  bool number_unsigned(std::uint64_t value) override {
    tree.add_integer(value);
    return true;
  }
  bool number_float(double value, const std::string& printed) override {
    const text::Number number(printed, '.');
    const bool is_real = number.spelling() == text::Spelling::real;
    is_real ? tree.add_real(value, number.digits_beyond_f64()) : tree.add_word(printed);
    return true;
  }
  bool string(std::string& text) override {
    tree.add_string(text);
    return true;
  }
  bool key(std::string& text) override {
    tree.add_key(spell_key(text));
    return true;
  }
  bool start_object(std::size_t /*size*/) override {
    tree.begin_map();
    return true;
  }
  bool start_array(std::size_t /*size*/) override {
    tree.begin_list();
    return true;
  }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    tree.end();
    return true;
  }
  bool binary(nlohmann::json::binary_t& /*value*/) override { return false; }
  bool parse_error(std::size_t position, const std::string& token,
                   const nlohmann::json::exception& /*error*/) override {
    constexpr std::size_t kShownBytes = 30;
    const std::string_view before = std::string_view(source_.text).substr(0, start_ + position - 1);
    reject("line {} is not valid JSON, at {}", blank_lines_ + std::ranges::count(before, '\n') + 1,
           in_quotes(token.substr(token.size() - std::min(token.size(), kShownBytes))));
  }

 private:
  StrictJson checked_text(const InputFile& file) {
    if (file.size() > kMaxJsonBytes)
      refuse("it has {} bytes, and the limit for JSON is {}", file.size(), kMaxJsonBytes);
    const std::string bytes = file.open()->read_whole(file.size());
    // The parser would take one for the end of the text.
    if (bytes.find('\0') != std::string::npos) reject("it holds zero bytes, as binary files and UTF-16 do");
    const std::string_view text = without_byte_order_mark(bytes);
    blank_lines_ = std::ranges::count(text.substr(0, text.find_first_not_of(kJsonSpace)), '\n');
    return StrictJson(text);
  }

  std::int64_t blank_lines_ = 0;  // before the first document
  StrictJson source_;
  std::size_t start_ = 0;
  std::size_t nulls_read_ = 0;
};

}  // namespace

bool starts_like_json(std::string_view start) {
  start = without_byte_order_mark(start);
  const std::size_t first = start.find_first_not_of(kJsonSpace);
  return first != std::string_view::npos && (start[first] == '{' || start[first] == '[');
}

bool is_json(const InputFile& file) {
  try {
    const TreeBuilder parsed(file);
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

void read_json(BinaryDump& dump) {
  TreeBuilder(dump.file).tree.add_to(dump, {.integers_as_reals = true, .type = dump.options.type});
  dump.is_text = true;
}

}  // namespace repro::dumps
