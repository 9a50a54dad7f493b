#include "src/dumps/quoting.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace repro::dumps {

using Json = nlohmann::json;

std::string in_quotes(std::string_view name) {
  constexpr std::size_t kMostShown = 200;
  const std::string_view shown = name.substr(0, kMostShown);
  // JSON leaves DEL and U+0080 to U+009F alone unless told to escape all, and terminals obey them.
  const bool has_controls = std::ranges::adjacent_find(shown,
                                                       [](unsigned char lead, unsigned char next) {
                                                         return lead == 0xC2 && next < 0xA0;
                                                       }) != shown.end() ||
                            shown.find('\x7F') != std::string_view::npos;
  return Json(shown).dump(-1, ' ', has_controls, Json::error_handler_t::replace) +
         (shown.size() < name.size() ? "..." : "");
}

std::optional<std::string> json_string(std::string_view text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    return std::nullopt;
  }
}

}  // namespace repro::dumps
