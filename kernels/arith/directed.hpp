// Bounds on real-number results. A GPU rounds in the direction asked. A CPU, where that is a slow change of
// mode, rounds to nearest and steps outward.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernels/arith/host_device.hpp"

namespace repro::arith {

struct SumAndError {
  double sum;
  double error;
};

// sum + error is exactly left + right. An overflow makes the error NaN or infinite.
REPRO_HOST_DEVICE SumAndError two_sum(double left, double right) {
  const double sum = left + right;
  const double from_right = sum - left;
  return {sum, (left - (sum - from_right)) + (right - from_right)};
}

// At least the next number up. It is quicker than nextafter, and may be two steps or NaN.
inline double step_up(double value) { return value + std::max(std::fabs(value), DBL_MIN) * DBL_EPSILON; }

// At least left + right.
REPRO_HOST_DEVICE double add_up(double left, double right) {
#ifdef __CUDA_ARCH__
  return __dadd_ru(left, right);
#else
  const auto [sum, error] = two_sum(left, right);
  return error <= 0 && std::isfinite(error) ? sum : step_up(sum);
#endif
}

// At least x * y + addend.
REPRO_HOST_DEVICE double fma_up(double x, double y, double addend) {
#ifdef __CUDA_ARCH__
  return __fma_ru(x, y, addend);
#else
  const double nearest = std::fma(x, y, addend);
  return x == 0 || y == 0 ? nearest : step_up(nearest);
#endif
}

REPRO_HOST_DEVICE double add_down(double left, double right) {
#ifdef __CUDA_ARCH__
  return __dadd_rd(left, right);
#else
  return -add_up(-left, -right);
#endif
}

REPRO_HOST_DEVICE double fma_down(double x, double y, double addend) {
#ifdef __CUDA_ARCH__
  return __fma_rd(x, y, addend);
#else
  return -fma_up(-x, y, -addend);
#endif
}

}  // namespace repro::arith
