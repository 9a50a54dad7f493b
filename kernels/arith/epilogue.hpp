// From the tree's sum to the value that is rounded into the output.
#pragma once

#include <cmath>

#include "kernels/arith/host_device.hpp"

namespace repro::arith {

template <class Real>
struct Epilogue {
  Real alpha = 1;
  Real beta = 0;
  bool has_bias = false;

  [[nodiscard]] REPRO_HOST_DEVICE bool reads_c() const { return beta != 0; }

  // A step that is left out differs from adding zero: it keeps -0.
  REPRO_HOST_DEVICE Real operator()(Real sum, Real c, Real bias) const {
    Real value = alpha * sum;
    if (reads_c()) value = std::fma(beta, c, value);
    if (has_bias) value = value + bias;
    return value;
  }
};

// Scales that do not vary along k apply once, after the tree.
REPRO_HOST_DEVICE float scale_sum(float sum, float scale_a, float scale_b) {
  return sum * (scale_a * scale_b);
}

// A part of an 8-bit float chain joins its run's total. Without block scales, both are 1.
REPRO_HOST_DEVICE float add_part(float total, float part, float scale_a, float scale_b) {
  return std::fma(scale_a * scale_b, part, total);
}

}  // namespace repro::arith
