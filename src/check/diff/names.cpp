#include "src/check/diff/names.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <compare>
#include <tuple>

namespace repro::check {

bool natural_less(std::string_view a, std::string_view b) {
  // A number orders by its length and then its digits, and stands among other characters where 0 does.
  const auto take_token = [](std::string_view& text) {
    const std::size_t digits = std::min(text.size(), text.find_first_not_of("0123456789"));
    const auto first = static_cast<unsigned char>(digits > 0 ? '0' : text[0]);
    std::string_view number = text.substr(0, digits);
    number.remove_prefix(std::min(digits, number.find_first_not_of('0')));
    text.remove_prefix(std::max<std::size_t>(digits, 1));
    return std::tuple(first, number.size(), number);
  };
  std::string_view a_rest = a;
  std::string_view b_rest = b;
  while (!a_rest.empty() && !b_rest.empty()) {
    if (const auto order = take_token(a_rest) <=> take_token(b_rest); std::is_neq(order))
      return std::is_lt(order);
  }
  return a_rest.empty() && b_rest.empty() ? a < b : a_rest.empty();
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&name](const std::string& pattern) {
    return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace repro::check
