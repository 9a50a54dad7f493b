// The SIMD kernels that attention runs between its products. Each count and width is a multiple of
// kStripRows.
#pragma once

#include "kernels/gemm/cpu/kernels.hpp"

namespace repro::cpu {

// The most keys that a kernel takes at once.
inline constexpr int kSpanKeys = 128;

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

// The greatest exponents among a row's any-order weights, without and with those of their values.
struct GreatestExponents {
  int of_weights;
  int of_terms;
  bool is_nan;
};

struct AnyOrderKernels {
  // The bits of each row's greatest magnitude. The whole stride counts.
  void (*find_magnitudes)(Sums<float> elements, int rows, std::uint32_t* magnitudes);
  // Multiplies each row by its factor, and rounds it to 16-bit integers. `high_bytes` may be null.
  void (*round)(Sums<float> elements, int rows, const float* factors, float* high_bytes);
  void (*scale_dots)(const double* exact, int count, float query_unit, const float* key_units, float* dots);
  void (*survey)(const float* scores, int count, float to_exponent, const int* value_exponents,
                 GreatestExponents& greatest);
  // Splits each numerator's weight into its lowest byte and the rest. Returns the sum for the denominator.
  std::int64_t (*weigh)(const float* scores, int count, float to_exponent, const int* value_exponents,
                        int denominator_cut, int numerator_cut, float* low_bytes, float* rests);
};

}  // namespace repro::cpu
