// The arithmetic of ordered attention, apart from its two products (docs/arithmetic.md).
#pragma once

#include <cfloat>

#include "kernels/arith/row_rules.hpp"
#include "kernels/attention/visibility.hpp"

#ifdef __CUDACC__
#include "kernels/ptx/special.cuh"
#endif

namespace repro::arith {

// Short segments let one short sequence fill a GPU. Each costs a prefill one fold, so later ones are longer.
inline constexpr int kShortSegment = 512;
inline constexpr int kLongSegment = 1024;
inline constexpr int kLongSegmentsFrom = 4096;

REPRO_HOST_DEVICE constexpr int segment_of(int place) {
  return place < kLongSegmentsFrom
             ? place / kShortSegment
             : kLongSegmentsFrom / kShortSegment + (place - kLongSegmentsFrom) / kLongSegment;
}

REPRO_HOST_DEVICE constexpr int segment_start(int segment) {
  constexpr int kShortSegments = kLongSegmentsFrom / kShortSegment;
  return segment < kShortSegments ? segment * kShortSegment
                                  : kLongSegmentsFrom + (segment - kShortSegments) * kLongSegment;
}

REPRO_HOST_DEVICE constexpr bool starts_segment(int place) {
  return (place & ((place < kLongSegmentsFrom ? kShortSegment : kLongSegment) - 1)) == 0;
}

// The places that share a maximum. Wide heads and `ieee` leave a GPU no registers for 128.
inline int step_length(const AttentionProblem& problem) {
  return problem.uses_tensor_cores() && problem.key_width <= 128 && problem.value_width <= 128 ? 128 : 64;
}

// Adding this rounds an f32 to a multiple of 2^-10.
inline constexpr float kWeightGrid = 12288;
// From here on, the rounding of a score times its factor could leave the exponent far above 0.
inline constexpr float kHugeExponent = 0x1p22F;

template <class Real>
struct AttentionRules {
  using Lane = OneLane<Real>;
  static constexpr bool kWide = sizeof(Real) == 8;
  // The maximum before any key.
  static constexpr Real kLowest = kWide ? -DBL_MAX : -FLT_MAX;
  static constexpr Real kLeastExponent = kWide ? -1022 : kF32MinExponent;

  // Of a normal number whose reciprocal is normal too.
  REPRO_HOST_DEVICE static Real reciprocal(Real value) {
#ifdef __CUDA_ARCH__
    if constexpr (!kWide) return ptx::reciprocal_of_normal(value);
#endif
    return 1 / value;
  }

  REPRO_HOST_DEVICE static Real tanh(Real value) {
    const Real small = Elementary<Lane>::exp(-2 * std::fabs(value));
    return std::copysign((1 - small) * reciprocal(1 + small), value);
  }

  // 2^exponent for a whole exponent up to 0, and 0 below the normal range.
  REPRO_HOST_DEVICE static Real power_of_two(Real exponent) {
    constexpr Real kRounder = kWide ? 0x1.8p52 + 1023 : 0x1.8p23 + 127;
    return exponent >= kLeastExponent ? Lane::low_bits_as_exponent(exponent + kRounder) : 0;
  }

  // The weight of `ieee`, and of a sink.
  REPRO_HOST_DEVICE static Real exp2(Real exponent) {
    return exponent < kLeastExponent ? 0 : Elementary<Lane>::exp(exponent * Constants<Real>::kLn2);
  }

  // A NaN is passed over here. It reaches the result through its weight.
  REPRO_HOST_DEVICE static Real raised(Real maximum, Real exponent) {
    return std::fmax(maximum, std::ceil(exponent));
  }

  // What a row has gathered from its segments so far, apart from its sums.
  struct Total {
    struct Factors {
      Real of_total;
      Real of_segment;

      [[nodiscard]] REPRO_HOST_DEVICE Real fold(Real total, Real segment) const {
        return Lane::fma(segment, of_segment, total * of_total);
      }
    };

    REPRO_HOST_DEVICE Factors join(Real segment_maximum, Real segment_denominator) {
      const Real top = std::fmax(maximum, segment_maximum);
      const Factors factors{power_of_two(maximum - top), power_of_two(segment_maximum - top)};
      maximum = top;
      denominator = factors.fold(denominator, segment_denominator);
      return factors;
    }

    // Returns what then multiplies the sums.
    REPRO_HOST_DEVICE Real join_sink(Real sink) {
      const Real exponent = sink * Constants<Real>::kLog2E;
      const Real top = raised(kLowest, exponent);
      return join(top, exp2(exponent - top)).of_total;
    }

    // An output is fma(sum, this, +0).
    [[nodiscard]] REPRO_HOST_DEVICE Real output_factor(const ScoreFactors& factors) const {
      return denominator == 0 ? 0 : reciprocal(denominator) * static_cast<Real>(factors.value_scale);
    }

    [[nodiscard]] REPRO_HOST_DEVICE Real logsumexp() const {
      if (denominator == 0) return -INFINITY;
      return Lane::fma(maximum, Constants<Real>::kLn2, RowRules<Real>::log(denominator));
    }

    Real maximum = kLowest;
    Real denominator = 0;
  };

  // What the backward pass takes for a row's maximum. It is not a whole number.
  REPRO_HOST_DEVICE static Real backward_maximum(Real logsumexp) {
    return logsumexp == -INFINITY ? 0 : logsumexp * Constants<Real>::kLog2E;
  }

  REPRO_HOST_DEVICE static Real sink_gradient(Real sink, Real logsumexp, Real row_dot) {
    const Real exponent = sink * Constants<Real>::kLog2E - backward_maximum(logsumexp);
    return Lane::fma(-exp2(exponent > 0 ? 0 : exponent), row_dot, 0);
  }
};

// `value` comes from an arithmetic operation. f64 goes only into f64.
template <class Real>
REPRO_HOST_DEVICE void store_real(void* data, DType dtype, std::int64_t index, Real value) {
  if constexpr (sizeof(Real) == 8) {
    static_cast<double*>(data)[index] = with_plain_nan(value);
  } else {
    store_element(data, dtype, index, value);
  }
}

}  // namespace repro::arith
