// Peers are loaded at run time, so that repro-bench starts on a machine that lacks them.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace repro::bench {

class MissingPeer : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// It stays loaded until the process ends.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) throw MissingPeer(dlerror());
  }

  template <class Function>
  Function* find(const char* symbol) const {
    void* address = dlsym(handle_, symbol);
    if (address == nullptr) throw MissingPeer(dlerror());
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_;
};

}  // namespace repro::bench
