#include "tests/stress/allocations.hpp"

#include <atomic>
#include <new>

namespace repro::tests {
namespace {

// Stronger ordering would hide races from the thread sanitizer.
constexpr std::memory_order kRelaxed = std::memory_order_relaxed;

std::atomic<std::int64_t> requests = 0;
std::atomic<std::int64_t> requested_bytes = 0;
std::atomic<std::int64_t> failing_request = -1;

void note_request(std::size_t bytes) {
  requested_bytes.fetch_add(static_cast<std::int64_t>(bytes), kRelaxed);
  if (requests.fetch_add(1, kRelaxed) == failing_request.load(kRelaxed)) throw std::bad_alloc();
}

}  // namespace

void* real_new(std::size_t bytes) __asm__("__real__Znwm");
void* real_array_new(std::size_t bytes) __asm__("__real__Znam");
void* watched_new(std::size_t bytes) __asm__("__wrap__Znwm");
void* watched_array_new(std::size_t bytes) __asm__("__wrap__Znam");

void* watched_new(std::size_t bytes) {
  note_request(bytes);
  return real_new(bytes);
}

void* watched_array_new(std::size_t bytes) {
  note_request(bytes);
  return real_array_new(bytes);
}

Allocations watch_allocations(const std::function<void()>& work, std::int64_t failing) {
  const struct Disarm {
    ~Disarm() { failing_request = -1; }
  } disarm;
  requests = 0;
  requested_bytes = 0;
  failing_request = failing;
  work();
  return {requests, requested_bytes};
}

}  // namespace repro::tests
