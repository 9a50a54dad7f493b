#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace repro::dumps {

// A name from a file, for a message: in quotes, with control characters escaped, and cut if very long.
std::string in_quotes(std::string_view name);

// Nothing if the text is not UTF-8.
std::optional<std::string> json_string(std::string_view text);

}  // namespace repro::dumps
