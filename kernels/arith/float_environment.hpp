#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace repro::cpu {

// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing, whatever the caller set.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

#ifdef __x86_64__
  // <cfenv> would also save the x87 unit, which we never use, and take longer than a short sum.
  DefaultFloatEnvironment() { change(callers_, (callers_ & _MM_EXCEPT_MASK) | _MM_MASK_MASK); }
  ~DefaultFloatEnvironment() { change(_mm_getcsr(), callers_); }

 private:
  static void change(unsigned from, unsigned to) {
    if (from != to) _mm_setcsr(to);
  }

  unsigned callers_ = _mm_getcsr();
#else
  DefaultFloatEnvironment() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
#endif
};

}  // namespace repro::cpu
