// Peers are loaded at run time, so that repro-bench starts on a machine that lacks them.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace repro::bench {

class MissingPeer : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  // What a report says in place of the peer's version.
  [[nodiscard]] std::string note() const { return std::string("not timed (") + what() + ")"; }
};

// `load` returns the peer's version, or throws MissingPeer.
std::string version_or_note(const auto& load) {
  try {
    return load();
  } catch (const MissingPeer& missing) {
    return missing.note();
  }
}

// It stays loaded until the process ends.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) throw MissingPeer(dlerror());
  }

  template <class Function>
  Function* find_if_present(const char* symbol) const {
    return reinterpret_cast<Function*>(dlsym(handle_, symbol));
  }

  template <class Function>
  Function* find(const char* symbol) const {
    auto* const function = find_if_present<Function>(symbol);
    if (function == nullptr) throw MissingPeer(dlerror());
    return function;
  }

 private:
  void* handle_;
};

}  // namespace repro::bench
