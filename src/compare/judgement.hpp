// Whether a difference looks like rounding noise or a fault. docs/reference/diff.md gives the rule.
#pragma once

#include <string>
#include <string_view>

#include "src/compare/difference.hpp"

namespace repro::compare {

// From the mildest to the gravest.
enum class Cause : std::uint8_t { none, representation, noise, unclear, fault };

struct Judgement {
  Cause cause = Cause::none;
  std::string reason;
};

Judgement judge(const Difference& difference);

std::string_view name(Cause cause);    // one word: "noise"
std::string_view phrase(Cause cause);  // "rounding noise"

}  // namespace repro::compare
