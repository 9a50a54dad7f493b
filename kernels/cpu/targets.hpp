#pragma once

#include <vector>

#include "kernels/cpu/panel.hpp"

namespace repro::cpu {

// The targets that this CPU can run, fastest first.
std::vector<const Target*> supported_targets();

}  // namespace repro::cpu
