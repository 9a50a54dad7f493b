// From the tree's sum to the value that is rounded into the output.
#pragma once

#include <cmath>

#include "kernels/arith/host_device.hpp"

namespace repro::arith {

struct Epilogue {
  float alpha = 1;
  float beta = 0;
  bool has_bias = false;

  [[nodiscard]] REPRO_HOST_DEVICE bool reads_c() const { return beta != 0; }

  // A step that is left out differs from adding zero: it keeps -0.
  REPRO_HOST_DEVICE float operator()(float sum, float c, float bias) const {
    float value = alpha * sum;
    if (reads_c()) value = fmaf(beta, c, value);
    if (has_bias) value = value + bias;
    return value;
  }
};

}  // namespace repro::arith
