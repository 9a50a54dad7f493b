#pragma once

#include "repro/detail/host_device.hpp"

namespace repro::arith {

template <class Integer>
REPRO_HOST_DEVICE constexpr Integer ceil_div(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
REPRO_HOST_DEVICE constexpr Integer round_up(Integer value, Integer unit) {
  return ceil_div(value, unit) * unit;
}

}  // namespace repro::arith
