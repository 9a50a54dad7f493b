// The exp and log of docs/arithmetic.md, written plainly. Real is float or double.
#pragma once

#include <cmath>
#include <span>

#include "kernels/arith/elementary_constants.hpp"

namespace repro::reference {

template <class Real>
struct ElementaryModel {
  using Known = arith::Constants<Real>;

  static Real horner(std::span<const Real> coefficients, Real x) {
    Real value = coefficients.back();
    for (std::size_t i = coefficients.size() - 1; i-- > 0;) value = std::fma(value, x, coefficients[i]);
    return value;
  }

  static Real exp(Real x) {
    if (std::isnan(x)) return x;
    if (std::abs(x) > 1000) return x < 0 ? 0 : INFINITY;
    const Real rounder = sizeof(Real) == 8 ? 0x1.8p52 : 0x1.8p23;
    const Real k = std::fma(x, Known::kLog2E, rounder) - rounder;
    const Real r = std::fma(-k, Known::kLn2Rest, std::fma(-k, Known::kLn2, x));
    return std::ldexp(horner(Known::kExp, r), static_cast<int>(k));
  }

  static Real log(Real x) {
    Real k = 0;
    for (; x >= Real{181} / 128; ++k) x /= 2;
    for (; x > 0 && x < Real{181} / 256; --k) x *= 2;
    const Real z = (x - 1) / (x + 1);
    return std::fma(k, Known::kLn2, z * horner(Known::kLog, z * z));
  }
};

}  // namespace repro::reference
