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

  // Squares that overflow are added again, of values scaled by this. That sum can neither overflow nor
  // vanish.
  static constexpr Real kShrink = sizeof(Real) == 8 ? 0x1p-768 : 0x1p-96;

  REPRO_HOST_DEVICE static bool overflowed(Real sum_of_squares) { return sum_of_squares == INFINITY; }

  REPRO_HOST_DEVICE static Real rstd_of_shrunk(Real sum_of_squares, std::int64_t length, double epsilon) {
    return rstd(sum_of_squares, length, static_cast<Real>(epsilon) * kShrink * kShrink) * kShrink;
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
    return value == greatest || value != value;  // NOLINT(misc-redundant-expression)
  }
};

}  // namespace repro::arith
