// How an element enters a cache of keys and values.
#pragma once

#include "kernels/arith/one_lane.hpp"
#include "kernels/attention/problem.hpp"

namespace repro::arith {

// To nearest even. Magnitudes past 448 give 448, and NaN gives 0x7F.
REPRO_HOST_DEVICE std::uint8_t narrow_to_e4m3(float value) {
  if (value != value) return 0x7F;  // NOLINT(misc-redundant-expression)
  const float magnitude = std::fmin(std::fabs(value), 448.0F);
  const auto bits = __builtin_bit_cast(std::uint32_t, magnitude);
  // Adding 2^14 rounds a subnormal to its spacing of 2^-9.
  const std::uint32_t code = magnitude < 0x1p-6F
                                 ? __builtin_bit_cast(std::uint32_t, magnitude + 0x1p14F) & 0xF
                                 : ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20) - ((kF32Bias - 7) << 3);
  return static_cast<std::uint8_t>(code | (__builtin_bit_cast(std::uint32_t, value) & kF32Sign) >> 24);
}

// The indices are those of the element in the source and in the cache.
REPRO_HOST_DEVICE void copy_to_cache(const CacheProblem::Part& part, std::int64_t from, std::int64_t to) {
  if (part.cache.dtype == DType::f64) {
    static_cast<double*>(part.cache.data)[to] =
        with_plain_nan(static_cast<const double*>(part.source.data)[from] / part.scale);
    return;
  }
  const float value = OneLane<float>::divide(load_element(part.source.data, part.source.dtype, from),
                                             static_cast<float>(part.scale));
  if (part.cache.dtype == DType::e4m3) {
    static_cast<std::uint8_t*>(part.cache.data)[to] = narrow_to_e4m3(value);
  } else {
    store_element(part.cache.data, part.cache.dtype, to, value);
  }
}

}  // namespace repro::arith
