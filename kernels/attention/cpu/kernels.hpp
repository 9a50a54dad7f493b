// The SIMD kernels that attention runs between its products. Every array is padded to a multiple of
// kStripRows, and each `count` and `width` is one.
#pragma once

#include "kernels/attention/visibility.hpp"
#include "kernels/gemm/cpu/kernels.hpp"

namespace repro::cpu {

// The most keys that a kernel takes at once.
inline constexpr int kSpanKeys = 128;

// Some keys or values, wherever they lie. While one is read, a later one is fetched.
struct Heads {
  static constexpr int kAhead = 16;
  static constexpr int kMostFetched = 256;  // of a head's elements

  Line<const void> shape;  // with no data
  int fetched_bytes;
  int count;
  const char* starts[kSpanKeys + kAhead];
};

// What turns one row's dot products into scores. A step whose array is null is left out.
template <class Real>
struct ScoreSteps {
  Real first;
  Real* capped;  // receives the scores as the soft cap leaves them
  const Real* biases;
  Real bias_shift;
  Real per_unit;
  const Real* distances;
  Real per_distance;
};

template <class Real>
struct WeightRule {
  Real to_exponent;
  DType dtype;  // f16 or bf16 on tensor cores, and otherwise the working type
};

// A row's state within a segment, apart from its sums.
template <class Real>
struct Softmax {
  Real maximum;
  Real denominators[4];
};

// Returns what then multiplies the sums. Out of line, so that it is compiled for any CPU.
template <class Real>
Real raise_maximum(Softmax<Real>& softmax, Real exponent);

template <class Real>
struct GradientSteps {
  Real maximum;
  Real delta;
  Real value_scale;
  const Real* capped;  // or null
  Real* of_biases;     // receives their gradients
};

template <class Real>
struct SoftmaxKernels {
  void (*score)(Real* dots, int count, const ScoreSteps<Real>& steps);
  // One step of each row, up to its product with the values. The scores become weights.
  void (*weigh)(Sums<Real> scores, int rows, int count, WeightRule<Real> rule, Softmax<Real>* states,
                Sums<Real> sums);
  // total = fma(segment, of_segment, total * of_total)
  void (*fold)(Real* total, Real of_total, const Real* segment, Real of_segment, int width);
  // sum = fma(sum, factor, +0). Returns whether any of the first `used` is NaN.
  bool (*scale)(Real* sums, int used, Real factor);
  // The scores become weights, and the weights' gradients become those of the dot products.
  void (*differentiate)(Real* scores, Real* gradients, int count, WeightRule<Real> rule,
                        const GradientSteps<Real>& steps);
};

struct MaskKernels {
  // Lists the keys that are not masked, as arith::MaskRow decides it. The mask and the biases have been
  // widened, and either may be null. The biases are overwritten. Of the result, it sets the count and what
  // tells of biases.
  arith::Unmasked (*list_unmasked)(const float* mask, float* biases, int keys, int* list);
};

}  // namespace repro::cpu
