// Watches `new` in this program and the static library, by the linker's --wrap, which sanitizers allow.
#pragma once

#include <cstdint>
#include <functional>

namespace repro::tests {

struct Allocations {
  std::int64_t count = 0;
  std::int64_t bytes = 0;
};

// What `work` asks for, on any thread. The request numbered `failing`, from 0, throws `std::bad_alloc`.
Allocations watch_allocations(const std::function<void()>& work, std::int64_t failing = -1);

}  // namespace repro::tests
