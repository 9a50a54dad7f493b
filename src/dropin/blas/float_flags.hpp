// The floating-point flags of a call, from which NumPy makes its warnings.
//
// The hardware's own would not do: they stay on the pool's threads, and padded vector lanes raise false ones.
// So they are worked out from the values, and are the same for any number of threads.
#pragma once

#include <cstdint>

#include "repro/view.hpp"

namespace repro::dropin::blas {

// In ascending order.
enum class Special : std::uint8_t { none, infinity, nan };

// For c = alpha * a * b + beta * c, in f32 or f64. Make it before c is written.
class ProductFlags {
 public:
  ProductFlags(const ConstMatrixView& c, double alpha, double beta);

  // Overflow: an output is not finite, though its inputs are.
  // Invalid: an output is NaN, though none of its inputs is.
  // Underflow: an output is zero or subnormal, and a term was rounded to such a number.
  void raise(const ConstMatrixView& a, const ConstMatrixView& b) const;

 private:
  ConstMatrixView c_;
  double alpha_;
  Special given_;  // the worst in alpha, beta and the old c
};

// Overflow, if the norm of a finite x is infinite.
void raise_for_norm(const ConstMatrixView& x, const ScalarView& norm);

}  // namespace repro::dropin::blas
