#pragma once

#include <vector>

#include "kernels/cpu/target.hpp"

namespace repro::cpu {

// The targets that this CPU can run, fastest first.
std::vector<const Target*> supported_targets();

}  // namespace repro::cpu
