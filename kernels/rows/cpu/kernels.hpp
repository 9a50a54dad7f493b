// The SIMD kernels of operations on rows.
#pragma once

#include "kernels/cpu/target.hpp"
#include "repro/rows.hpp"

namespace repro::cpu {

// Steps on `count` values, in place. The arrays are padded to a multiple of kStripRows.
template <class Real>
struct RowKernels {
  // NaN if any is. There is at least one.
  Real (*greatest)(const Real* values, int count);
  // (value - shift) * factor
  void (*rescale)(Real* values, int count, Real shift, Real factor);
  // exp(value - shift)
  void (*exp)(Real* values, int count, Real shift);
  void (*add)(Real* values, int count, const Real* terms);
  void (*multiply)(Real* values, int count, const Real* factors);
  void (*activate)(Real* values, int count, Activation function);
};

}  // namespace repro::cpu
