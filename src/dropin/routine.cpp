#include "src/dropin/routine.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "repro/error.hpp"

namespace repro::dropin {
namespace {

struct Settings {
  Settings() {
    const std::string named = environment("REPRO_MODE");
    if (named == name(Mode::exact)) {
      mode = Mode::exact;
    } else if (!named.empty() && named != name(Mode::ordered)) {
      fault = "REPRO_MODE is \"" + named + "\" but must be ordered or exact";
    }
    is_strict = flag("REPRO_STRICT");
    is_verbose = flag("REPRO_VERBOSE");
  }

  bool flag(const std::string& variable) {
    const std::string value = environment(variable.c_str());
    if (!value.empty() && value != "0" && value != "1")
      fault = variable + " is \"" + value + "\" but must be 0 or 1";
    return value == "1";
  }

  Mode mode = Mode::ordered;
  bool is_strict = false;
  bool is_verbose = false;
  std::string fault;
};

// Never destroyed, since programs call BLAS while they exit.
const Settings& settings() {
  static const Settings& once = *new Settings;
  return once;
}

thread_local int forwarding_depth = 0;

const void* library_holding(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

// Python loads its extensions' libraries privately, where RTLD_NEXT does not look.
void* find_elsewhere(const char* symbol) {
  if (void* next = dlsym(RTLD_NEXT, symbol)) return next;
  const void* self = library_holding(reinterpret_cast<const void*>(&library_holding));
  for (const std::string& path : loaded_libraries()) {
    void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    void* found = dlsym(library, symbol);
    if (found != nullptr && library_holding(found) != self) return found;  // Left open, it stays loaded.
    dlclose(library);
  }
  return nullptr;
}

}  // namespace

Mode chosen_mode() { return settings().mode; }

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void cannot_take(const std::string& reason) { throw Error(Status::unsupported, reason); }

Routine::Forwarding::Forwarding() { ++forwarding_depth; }
Routine::Forwarding::~Forwarding() { --forwarding_depth; }

void* Routine::real() {
  if (real_ == nullptr) real_ = find_elsewhere(name_);
  return real_;
}

Routine::Outcome Routine::attempt(void (*run)(const void*), const void* work) {
  try {
    if (forwarding_depth > 0 && real() != nullptr) return Outcome::forward;
    if (!settings().fault.empty()) return fail(Outcome::refused, settings().fault.c_str());
    run(work);
    if (settings().is_verbose && !has_announced_.exchange(true)) {
      std::fprintf(stderr, "repro: %s runs in %s mode\n", name_,
                   settings().mode == Mode::exact ? "exact" : "ordered");
    }
    return Outcome::taken;
  } catch (const Error& error) {
    // Some of the work may have been queued, so the real library must not start again.
    return error.status() == Status::device_error ? fail(Outcome::broke, error.what())
                                                  : decline(error.what());
  } catch (const HalfDone& error) {
    return fail(Outcome::broke, error.what());
  } catch (const std::exception& error) {
    return decline(error.what());
  }
}

bool Routine::defers_illegal(int position) {
  if (settings().is_strict || real() == nullptr) return false;
  decline(("argument " + std::to_string(position) + " has an illegal value").c_str());
  return true;
}

Routine::Outcome Routine::decline(const char* reason) {
  if (settings().is_strict)
    return fail(Outcome::refused, reason, "; REPRO_STRICT forbids using the real library");
  if (real() == nullptr) return fail(Outcome::refused, reason, "; no other loaded library has this routine");
  if (!has_warned_.exchange(true)) {
    std::fprintf(stderr,
                 "repro: warning: %s: %s; such calls go to the real library, and may not be reproducible\n",
                 name_, reason);
  }
  return Outcome::forward;
}

Routine::Outcome Routine::fail(Outcome outcome, const char* reason, const char* consequence) const {
  std::fprintf(stderr, "repro: error: %s: %s%s\n", name_, reason, consequence);
  return outcome;
}

}  // namespace repro::dropin
