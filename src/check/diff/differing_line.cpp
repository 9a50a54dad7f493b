#include "src/check/diff/differing_line.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace repro::check {
namespace {

constexpr std::size_t kContextBytes = 60;

class TextCursor {
 public:
  explicit TextCursor(compare::ElementStream& stream) : stream_(stream) {}

  // Empty at the end.
  std::string_view peek() {
    if (!unread_.empty()) return unread_;
    const std::span<const std::byte> piece = stream_.next();
    return unread_ = {reinterpret_cast<const char*>(piece.data()), piece.size()};
  }
  void skip(std::size_t bytes) { unread_.remove_prefix(bytes); }

  std::string rest_of_line() {
    std::string text;
    for (; !peek().empty() && peek()[0] != '\n'; skip(1)) {
      if (text.size() == kContextBytes) return text + "...";
      text += peek()[0];
    }
    return peek().empty() ? text + "(end)" : text;
  }

 private:
  compare::ElementStream& stream_;
  std::string_view unread_;
};

}  // namespace

std::vector<std::string> describe_differing_line(const std::string& name, const std::string& a_label,
                                                 compare::ElementStream& a, const std::string& b_label,
                                                 compare::ElementStream& b) {
  TextCursor a_text(a);
  TextCursor b_text(b);
  std::int64_t line = 1;
  std::size_t column = 0;
  std::string before;  // the last of those bytes
  while (true) {
    const std::string_view ours = a_text.peek();
    std::string_view shared(ours.begin(), std::ranges::mismatch(ours, b_text.peek()).in1);
    if (shared.empty()) break;
    a_text.skip(shared.size());
    b_text.skip(shared.size());
    line += std::ranges::count(shared, '\n');
    if (const std::size_t end = shared.rfind('\n'); end != std::string_view::npos) {
      shared.remove_prefix(end + 1);
      column = 0;
    }
    column += shared.size();
    before += shared;
    before.erase(0, before.size() - std::min(column, kContextBytes));
  }
  const auto side = [&](const std::string& label, TextCursor& text) {
    return fmt::format("  {:{}} | {}{}{}", label, std::max(a_label.size(), b_label.size()),
                       column > before.size() ? "..." : "", before, text.rest_of_line());
  };
  return {fmt::format("{} and {} first differ {}at line {}, byte {}:", a_label, b_label,
                      name.empty() ? "" : fmt::format("in {}, ", name), line, column + 1),
          side(a_label, a_text), side(b_label, b_text)};
}

}  // namespace repro::check
