#include "src/dumps/text/remarks.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "src/dumps/text/number.hpp"
#include "src/dumps/text/text.hpp"
#include "src/support/hash.hpp"

namespace repro::dumps::text {
namespace {

constexpr std::size_t kMaxRemarks = 100'000;
constexpr std::size_t kMaxWordingBytes = 500;

bool is_letter(char letter) { return std::isalpha(static_cast<unsigned char>(letter)) != 0; }

// The length of the number that the text starts with, or 0. The "inf" of "info" is none.
std::size_t number_length(std::string_view text, bool follows_letter) {
  double value = 0;
  const auto length =
      static_cast<std::size_t>(std::from_chars(text.begin(), text.end(), value).ptr - text.begin());
  const bool is_name = length > 0 && (is_letter(text[length - 1]) || text[length - 1] == ')');
  return is_name && (follows_letter || (length < text.size() && is_letter(text[length]))) ? 0 : length;
}

// The line's numbers, under the name of its words.
HeldTensor parse_remark(std::string_view line) {
  HeldTensor remark{{"", compare::ElementType::f64, {}, compare::Role::remark}, ""};
  std::string& words = remark.info.name;
  while (!line.empty()) {
    const std::size_t length = number_length(line, !words.empty() && is_letter(words.back()));
    const std::string_view token = line.substr(0, std::max<std::size_t>(length, 1));
    line.remove_prefix(token.size());
    if (length == 0) {
      const bool is_blank = std::string_view(" \t\r\n,;|\"#").find(token[0]) != std::string_view::npos;
      if (!is_blank) words += static_cast<char>(std::tolower(static_cast<unsigned char>(token[0])));
      if (is_blank && !words.empty() && words.back() != ' ') words += ' ';
      continue;
    }
    // What its value would lose stays among the words, such as the zero of 0,051.
    const Number number(token, '.');
    const bool is_integer = number.spelling() == Spelling::integer;
    const bool has_leading_zero = is_integer && token.size() > 1 && token[0] == '0';
    const bool is_held = (is_integer || number.spelling() == Spelling::real) &&
                         number.digits_beyond_f64().empty() && number.nan_payloads().empty() &&
                         !has_leading_zero;
    words += is_held ? "#" : token;
    const double value = number.value();
    remark.bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    remark.written_as +=
        static_cast<char>(is_integer ? compare::WrittenAs::integer : compare::WrittenAs::real);
  }
  if (words.ends_with(' ')) words.pop_back();
  if (words.size() > kMaxWordingBytes) {
    support::Hash hash;
    hash.add(std::as_bytes(std::span(words)));
    words.replace(kMaxWordingBytes, std::string::npos, "... " + hash.hex());
  }
  return remark;
}

}  // namespace

bool Remarks::has_numbers(std::string_view line) { return !parse_remark(line).bytes.empty(); }

void Remarks::add_doubtful_rows(std::string_view rows) {
  tensors.push_back(
      {{std::string(kDoubtfulRowPrefix).append(rows), compare::ElementType::f64, {0}, compare::Role::remark},
       ""});
}

void Remarks::add(std::string_view line, bool is_comment) {
  HeldTensor parsed = parse_remark(line);
  if (parsed.info.name.empty()) return;
  parsed.info.name.insert(0, is_comment && parsed.bytes.empty() ? kPlainCommentPrefix : kRemarkPrefix);
  const auto [place, is_new] = places_.try_emplace(parsed.info.name, tensors.size());
  if (places_.size() > kMaxRemarks)
    throw BadTable(fmt::format("it has more than {} unlike comments, which is the limit", kMaxRemarks));
  if (is_new) tensors.push_back({parsed.info, ""});
  HeldTensor& remark = tensors[place->second];
  remark.info.is_title |= !is_comment;
  remark.bytes += parsed.bytes;
  remark.written_as += parsed.written_as;
  remark.info.shape = {std::ssize(remark.written_as)};
}

}  // namespace repro::dumps::text
