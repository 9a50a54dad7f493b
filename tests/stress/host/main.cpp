#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>

#include "src/check/replay/selftest.hpp"

// The linker keeps the first copy of an inline function, which is the program's. These are wrong for NaN and
// infinity under -ffast-math, so the library must not depend on copies of its own.
template <class Real>
struct InlineFunctions {
  bool (*is_nan)(Real) = std::isnan;
  bool (*is_infinite)(Real) = std::isinf;
  bool (*is_finite)(Real) = std::isfinite;
  bool (*is_negative)(Real) = std::signbit;
  const Real& (*greater)(const Real&, const Real&) = std::max<Real>;
  const Real& (*less)(const Real&, const Real&) = std::min<Real>;
};

volatile InlineFunctions<float> of_float;
volatile InlineFunctions<double> of_double;

int main() {
  const volatile float least = std::numeric_limits<float>::min();
  const volatile float half = least / 2;
  std::printf("This program %s subnormal numbers.\n", half == 0 ? "flushes" : "keeps");
  return repro::check::selftest(repro::support::Device::cpu) ? 0 : 1;
}
