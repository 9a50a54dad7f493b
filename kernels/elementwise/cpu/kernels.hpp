// The SIMD kernels of elementwise operations.
#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/elementwise/math/boundaries.hpp"
#include "kernels/elementwise/math/formula.hpp"

namespace repro::cpu {

// An f32 that rounds into `out` as the formula's true value does. It is slow, and the same for every target.
float settle(elementwise::Formula formula, float x, float y, DType out);

// The arrays are padded to a multiple of kStripRows. Only `arithmetic` may write over an input.
template <class Real>
struct ElementwiseKernels {
  void (*arithmetic)(elementwise::Formula formula, const Real* x, const Real* y, Real* results, int count);
  // Estimates any formula in Real, and settles the results that are near a boundary of `out`. pow needs f64.
  void (*round_correctly)(elementwise::Formula formula, const float* x, const float* y, float* results,
                          int count, DType out, const elementwise::Boundaries<Real>& boundaries);
};

}  // namespace repro::cpu
