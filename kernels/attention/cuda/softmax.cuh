// The online softmax on a tensor core's fragments.
#pragma once

#include "kernels/attention/cuda/fragments.cuh"

namespace repro::cuda {

// What the second product takes for kCount scores: pairs of 16-bit floats, or the working type.
template <DType kType, int kCount>
using Weights = std::conditional_t<arith::is_half(kType), std::uint32_t[kCount / 2], RealOf<kType>[kCount]>;

// Rounds them to the type of the second product.
template <DType kType, int kCount>
__device__ __forceinline__ void round_weights(const RealOf<kType> (&values)[kCount],
                                              Weights<kType, kCount>& weights) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if constexpr (!arith::is_half(kType)) {
      weights[i] = values[i];
    } else if (i % 2 == 0) {
      weights[i / 2] = pack_pair<kType>(values[i], values[i + 1]);
    }
  }
}

// It becomes a weight once it is rounded. The offset is the grid's constant, less the maximum.
__device__ __forceinline__ float power_on_grid(float score, float factor, float offset) {
  return ptx::rough_exp2(fmaf(score, factor, offset) - arith::kWeightGrid);
}

// One segment's maxima, and this lane's partial denominators.
template <DType kType>
struct OnlineSoftmax {
  using Real = RealOf<kType>;
  using Rules = arith::AttentionRules<Real>;

  __device__ __forceinline__ OnlineSoftmax() {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      maximum[row] = Rules::kLowest;
      denominator[row] = 0;
    }
  }

  // Takes a step. The caller must multiply its sums by `rescales` before it adds the weighted values.
  template <int kCount>
  __device__ __forceinline__ void step(Real (&scores)[kCount], Real to_exponent,
                                       Weights<kType, kCount>& weights, Real (&rescales)[2]) {
    exponentiate(scores, to_exponent, rescales);
    round_weights<kType>(scores, weights);
#pragma unroll
    for (int row = 0; row < 2; ++row) denominator[row] *= rescales[row];
    add_up<kCount>(weights);
  }

  template <int kCount>
  __device__ __forceinline__ void exponentiate(Real (&scores)[kCount], Real to_exponent,
                                               Real (&rescales)[2]) {
    Real greatest[4];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      Real& chain = greatest[i % 4];
      chain = i < 4 ? scores[i] : fmax(chain, scores[i]);
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      Real top = fmax(greatest[2 * row], greatest[2 * row + 1]);
      top = fmax(top, __shfl_xor_sync(kWholeWarp, top, 1));
      top = fmax(top, __shfl_xor_sync(kWholeWarp, top, 2));
      const Real raised = Rules::raised(maximum[row], top * to_exponent);
      rescales[row] = Rules::power_of_two(maximum[row] - raised);
      maximum[row] = raised;
    }
    if constexpr (arith::is_half(kType)) {
      exponentiate_on_grid(scores, to_exponent);
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) scores[i] = Rules::exp2(scores[i] * to_exponent - maximum[row_of(i)]);
    }
  }

  template <int kCount>
  __device__ __forceinline__ void add_up(const Weights<kType, kCount>& weights) {
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      if constexpr (arith::is_half(kType)) {
        const float2 pair = unpack_pair<kType>(weights[i / 2]);
        denominator[row_of(i)] += pair.x + pair.y;
      } else {
        denominator[row_of(i)] += weights[i] + weights[i + 1];
      }
    }
  }

  Real maximum[2];
  Real denominator[2];

 private:
  template <int kCount>
  __device__ __forceinline__ void exponentiate_on_grid(float (&scores)[kCount], float to_exponent) {
    float factor[2];
    float offset[2];
    bool any_huge = false;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const bool huge = fabsf(maximum[row]) >= arith::kHugeExponent;
      factor[row] = huge ? 1 : to_exponent;
      offset[row] = arith::kWeightGrid - (huge ? 0 : maximum[row]);
      any_huge |= huge;
    }
    if (__any_sync(kWholeWarp, any_huge)) [[unlikely]] {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const float top = maximum[row_of(i)];
        if (fabsf(top) >= arith::kHugeExponent) scores[i] = scores[i] * to_exponent - top;
      }
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      scores[i] = power_on_grid(scores[i], factor[row_of(i)], offset[row_of(i)]);
  }
};

template <class Real, int kCount>
__device__ __forceinline__ void rescale(Real (&sums)[kCount], const Real (&factors)[2]) {
  if (__all_sync(kWholeWarp, factors[0] == 1 && factors[1] == 1)) return;
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] *= factors[row_of(i)];
}

}  // namespace repro::cuda
