// repro-check selftest: does this machine give the promised bits?
#pragma once

#include <optional>

#include "src/support/buffer.hpp"

namespace repro::check {

// Tests one device, or with none named, the CPU and the current GPU if there is one. Prints what it finds.
bool selftest(std::optional<support::Device> only);

}  // namespace repro::check
