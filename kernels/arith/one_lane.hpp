// The operations of Elementary on one number. No compiler flag makes the GPU's less accurate.
#pragma once

#include <cmath>

#include "kernels/arith/formats.hpp"

#ifdef __CUDACC__
#include "kernels/ptx/greater.cuh"
#include "kernels/ptx/special.cuh"
#endif

namespace repro::arith {

template <class Real>
struct OneLane {
  using Number = Real;
  using Value = Real;

  REPRO_HOST_DEVICE static Real splat(Real value) { return value; }
  REPRO_HOST_DEVICE static Real fma(Real x, Real y, Real addend) { return std::fma(x, y, addend); }

  REPRO_HOST_DEVICE static Real divide(Real dividend, Real divisor) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(Real) == 4) return __fdiv_rn(dividend, divisor);
#endif
    return dividend / divisor;
  }

  // The same for positive numbers between 2^-30 and 2^30, or for a divisor of 1 and a finite dividend other
  // than -0. A GPU needs no branch for those.
  REPRO_HOST_DEVICE static Real divide_moderate(Real dividend, Real divisor) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(Real) == 4) return ptx::quotient_of_moderate(dividend, divisor);
#endif
    return dividend / divisor;
  }

  REPRO_HOST_DEVICE static Real sqrt(Real value) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(Real) == 4) return __fsqrt_rn(value);
#endif
    return std::sqrt(value);
  }

  REPRO_HOST_DEVICE static Real greater(Real left, Real right) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(Real) == 4) return ptx::greater_or_nan(left, right);
#endif
    return left > right || left != left ? left : right;  // NOLINT(misc-redundant-expression)
  }

  REPRO_HOST_DEVICE static Real low_bits_as_exponent(Real value) {
    using Bits = std::conditional_t<sizeof(Real) == 8, std::uint64_t, std::uint32_t>;
    return __builtin_bit_cast(Real, __builtin_bit_cast(Bits, value) << (sizeof(Real) == 8 ? 52 : 23));
  }
};

}  // namespace repro::arith
