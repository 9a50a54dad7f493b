// What both drop-in libraries do around a call: read the environment, report, and find the real library.
#pragma once

#include <atomic>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "repro/options.hpp"

namespace repro::dropin {

// REPRO_MODE's choice.
Mode chosen_mode();

// The value of an environment variable, or "".
std::string environment(const char* name);

// Ends the attempt to take a call.
[[noreturn]] void cannot_take(const std::string& reason);

// A failure after part of the output was written. The real library cannot start again from there.
class HalfDone : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// One exported function. Each is a static object, and holds no lock, so a fork cannot leave it stuck.
class Routine {
 public:
  enum class Outcome : std::uint8_t {
    taken,
    forward,  // the real library should have the call
    refused,  // neither library may have it
    broke,    // part of the way through
  };

  constexpr explicit Routine(const char* name) : name_(name) {}

  [[nodiscard]] const char* name() const { return name_; }

  // Runs `work`, which throws if it cannot take the call. Any outcome but `taken` has been reported.
  template <class Work>
  Outcome attempt(const Work& work) {
    return attempt([](const void* erased) { (*static_cast<const Work*>(erased))(); }, &work);
  }

  // The function of this name in another loaded library, or null.
  void* real();

  // Calls that, once `attempt` has said to. The real library's calls to us then go back to it.
  template <class Result, class... Args>
  Result forward(Args... args) {
    const Forwarding forwarding;
    return reinterpret_cast<Result (*)(Args...)>(real())(args...);
  }

  // Whether the real library should judge a call with an illegal argument, which it may take, or report in
  // its own way. If so, that has been reported.
  bool defers_illegal(int position);

 private:
  class Forwarding {
   public:
    Forwarding();
    Forwarding(const Forwarding&) = delete;
    Forwarding& operator=(const Forwarding&) = delete;
    ~Forwarding();
  };

  Outcome attempt(void (*run)(const void*), const void* work);
  Outcome decline(const char* reason);
  Outcome fail(Outcome outcome, const char* reason, const char* consequence = "") const;

  const char* name_;
  std::atomic<void*> real_ = nullptr;
  std::atomic<bool> has_announced_ = false;
  std::atomic<bool> has_warned_ = false;
};

}  // namespace repro::dropin
