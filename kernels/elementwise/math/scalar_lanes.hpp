// The operations of Estimates on one number.
#pragma once

#include "kernels/arith/one_lane.hpp"

#ifdef __CUDACC__
#include "kernels/ptx/reciprocal.cuh"
#endif

namespace repro::elementwise {

template <class Real>
struct ScalarLanes : arith::OneLane<Real> {
  using Bits = detail::Unsigned<8 * sizeof(Real)>;

  // On a host, `fma` may be a call.
  REPRO_HOST_DEVICE static Real multiply_add(Real x, Real y, Real addend) {
#ifdef __CUDA_ARCH__
    return std::fma(x, y, addend);
#else
    return x * y + addend;
#endif
  }

  REPRO_HOST_DEVICE static Real rough_divide(Real dividend, Real divisor) {
#ifdef __CUDA_ARCH__
    const Real rough = ptx::rough_reciprocal(divisor);
    if constexpr (sizeof(Real) == 4) return dividend * rough;
    const Real error = std::fma(-divisor, rough, Real{1});
    const Real quotient = dividend * rough;
    return std::fma(quotient, std::fma(error, error, error), quotient);
#else
    return dividend / divisor;
#endif
  }

  REPRO_HOST_DEVICE static Real rough_rsqrt(Real value) {
#ifdef __CUDA_ARCH__
    const Real rough = ptx::rough_rsqrt(value);
    if constexpr (sizeof(Real) == 4) return rough;
    // It is NaN for zero and infinity, where the rough result is exact.
    const Real error = std::fma(-value * rough, rough, Real{1});
    return error < 1 ? std::fma(rough * error, std::fma(error, Real{0.375}, Real{0.5}), rough) : rough;
#else
    return 1 / std::sqrt(value);
#endif
  }
};

}  // namespace repro::elementwise
