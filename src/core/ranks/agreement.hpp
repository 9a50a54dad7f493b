// The check that all ranks are about to do the same thing.
#pragma once

#include <functional>
#include <string>

#include "src/core/ranks/transport.hpp"

namespace repro::core {

// Each rank runs `prepare`, which returns its description of the call. If any throws or any two descriptions
// differ, all throw. Ranks that are in different calls still meet here, since the message has one size.
void agree(Transport& transport, const char* operation, const std::function<std::string()>& prepare);

}  // namespace repro::core
