#pragma once

#include <map>
#include <string>

namespace repro::check {

// What may explain a change of bits, by name: "cpu", "gpu" and "system". It holds no host name or time, so
// it stays the same from run to run.
using Machine = std::map<std::string, std::string>;

Machine this_machine();

}  // namespace repro::check
