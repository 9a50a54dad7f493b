#pragma once

#include <array>
#include <string_view>

#include "repro/options.hpp"

namespace repro::support {

// As flags and reports spell them, in the order of Scaling.
inline constexpr std::array<std::string_view, 4> kScalingNames{"tensor", "row", "1x128", "128x128"};

inline std::string_view name_of(Scaling kind) { return kScalingNames.at(static_cast<std::size_t>(kind)); }

}  // namespace repro::support
