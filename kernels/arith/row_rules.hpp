// What becomes of a row's sums and greatest value.
#pragma once

#include "kernels/arith/elementary.hpp"
#include "kernels/arith/one_lane.hpp"

namespace repro::arith {

template <class Real>
struct RowRules {
  using Lane = OneLane<Real>;

  static constexpr Real kMasked = -INFINITY;

  REPRO_HOST_DEVICE static Real mean(Real sum, std::int64_t length) {
    return Lane::divide(sum, static_cast<Real>(length));
  }

  REPRO_HOST_DEVICE static Real rstd(Real sum_of_squares, std::int64_t length, double epsilon) {
    return Lane::divide(1, Lane::sqrt(mean(sum_of_squares, length) + static_cast<Real>(epsilon)));
  }

  // What is subtracted before exp. The addition hides which zero was found the greatest.
  REPRO_HOST_DEVICE static Real shift(Real greatest, bool zero_masked_rows) {
    return zero_masked_rows && greatest == kMasked ? 0 : greatest + 0;
  }

  // Only a masked row that is to give zeros sums to zero.
  REPRO_HOST_DEVICE static Real softmax_factor(Real sum) { return sum == 0 ? 0 : Lane::divide(1, sum); }

  // The sum is at least 1, or NaN.
  REPRO_HOST_DEVICE static Real log(Real sum) {
    int exponent = 0;
    Real fraction = std::frexp(sum, &exponent);
    if (fraction < Real{0.70703125}) {
      fraction *= 2;
      --exponent;
    }
    const Real z = Lane::divide(fraction - 1, fraction + 1);
    const Real rest = z * Elementary<Lane>::template polynomial<Constants<Real>::kLog>(z * z);
    return Lane::fma(static_cast<Real>(exponent), Constants<Real>::kLn2, rest);
  }

  REPRO_HOST_DEVICE static Real logsumexp(Real greatest, Real sum) {
    return greatest == kMasked || greatest == -kMasked ? greatest : greatest + log(sum);
  }

  // For argmax. `greatest` is NaN if any value is.
  REPRO_HOST_DEVICE static bool attains(Real value, Real greatest) {
    return value == greatest || value != value;
  }
};

// Of any type from f16 to f64 that Real holds.
template <class Real>
REPRO_HOST_DEVICE Real load_real(const void* data, DType dtype, std::int64_t index) {
  if (sizeof(Real) == 8 && dtype == DType::f64) return static_cast<const Real*>(data)[index];
  if (dtype == DType::f32) return static_cast<const float*>(data)[index];
  return widen(static_cast<const std::uint16_t*>(data)[index], dtype);
}

// The nearest value that the type has.
template <class Real>
REPRO_HOST_DEVICE Real rounded_into(DType dtype, Real value) {
  if (dtype >= DType::f32) return dtype == DType::f32 ? static_cast<float>(value) : value;
  if constexpr (sizeof(Real) == 4) {
    return widen(narrow(value, dtype), dtype);
  } else {
    return widen(static_cast<std::uint16_t>(round_to_bits(value, dtype)), dtype);
  }
}

}  // namespace repro::arith
