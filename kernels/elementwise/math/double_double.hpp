// Numbers of about 106 bits. Each operation has a relative error of a few times 2^-106.
#pragma once

#include <cmath>

#include "kernels/arith/host_device.hpp"

namespace repro::elementwise {

struct DoubleDouble {
  REPRO_HOST_DEVICE constexpr DoubleDouble(double nearest, double rest = 0) : high(nearest), low(rest) {}

  double high;  // the f64 nearest the sum of the two
  double low;
};

REPRO_HOST_DEVICE DoubleDouble exact_sum(double left, double right) {
  const double sum = left + right;
  const double added = sum - left;
  return {sum, (left - (sum - added)) + (right - added)};
}

// The same, if the second is the smaller.
REPRO_HOST_DEVICE DoubleDouble normalised(double large, double small) {
  const double sum = large + small;
  return {sum, small - (sum - large)};
}

REPRO_HOST_DEVICE DoubleDouble operator-(DoubleDouble value) { return {-value.high, -value.low}; }

REPRO_HOST_DEVICE DoubleDouble operator+(DoubleDouble left, DoubleDouble right) {
  const DoubleDouble highs = exact_sum(left.high, right.high);
  const DoubleDouble lows = exact_sum(left.low, right.low);
  const DoubleDouble most = normalised(highs.high, highs.low + lows.high);
  return normalised(most.high, most.low + lows.low);
}

REPRO_HOST_DEVICE DoubleDouble operator-(DoubleDouble left, DoubleDouble right) { return left + -right; }

REPRO_HOST_DEVICE DoubleDouble operator*(DoubleDouble left, DoubleDouble right) {
  const double product = left.high * right.high;
  const double across = std::fma(left.high, right.low, left.low * right.high);
  return normalised(product, std::fma(left.high, right.high, -product) + across);
}

REPRO_HOST_DEVICE DoubleDouble operator/(DoubleDouble dividend, DoubleDouble divisor) {
  const double quotient = dividend.high / divisor.high;
  const double remainder = std::fma(-quotient, divisor.high, dividend.high);
  return normalised(quotient, (remainder + std::fma(-quotient, divisor.low, dividend.low)) / divisor.high);
}

}  // namespace repro::elementwise
