#pragma once

#include <locale>
#include <sstream>

#include "repro/error.hpp"

namespace repro::core {

template <class... Parts>
std::string concatenate(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Status status, const Parts&... parts) {
  throw Error(status, concatenate(parts...));
}

}  // namespace repro::core
