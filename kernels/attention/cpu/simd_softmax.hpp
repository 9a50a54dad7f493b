// Scores, weights and their gradients in SIMD, one key to a lane.
#pragma once

#include "kernels/attention/cpu/kernels.hpp"
#include "kernels/attention/rules.hpp"
#include "kernels/cpu/simd_lanes.hpp"

namespace repro::cpu {

// SoftmaxKernels describes the public functions.
template <class Isa, class Real>
class SimdSoftmax {
  using Slabs = SimdSlabs<Isa, Real>;
  using Lanes = SimdLanes<Isa, Real>;
  using Functions = arith::Elementary<Lanes>;
  using Known = arith::Constants<Real>;
  using Vector = typename Slabs::Vector;
  using Mask = decltype(Vector{} < 0);
  using Words = typename Isa::Words;
  static constexpr int kLanes = Slabs::kLanes;
  static constexpr Real kInfinity = INFINITY;
  static constexpr Real kLeastExponent = arith::AttentionRules<Real>::kLeastExponent;

 public:
  // From -1/2 to 1/2. It is exact at 0, and elsewhere near enough to round correctly to 16 bits on the grid.
  static Vector exp2_of_fraction(Vector fraction) {
    return Functions::template polynomial<Known::kExp>(fraction * Known::kLn2);
  }

  [[gnu::flatten]] static void score(Real* dots, int count, const ScoreSteps<Real>& steps) {
    for (int i = 0; i < count; i += kLanes) {
      Vector scores = Slabs::load(dots + i) * steps.first;
      if (steps.capped != nullptr) {
        scores = tanh(scores);
        Slabs::store(steps.capped + i, scores);
      }
      if (steps.biases != nullptr) {
        scores = fma(Slabs::load(steps.biases + i) - steps.bias_shift, steps.per_unit, scores);
      }
      if (steps.distances != nullptr)
        scores = fma(Slabs::load(steps.distances + i), steps.per_distance, scores);
      Slabs::store(dots + i, scores);
    }
  }

  [[gnu::flatten]] static void weigh(Sums<Real> scores, int rows, int count, WeightRule<Real> rule,
                                     Softmax<Real>* states, Sums<Real> sums) {
    for (std::ptrdiff_t row = 0; row < rows; ++row) {
      Real* values = scores.data + row * scores.stride;
      Softmax<Real>& state = states[row];
      raise(values, count, rule.to_exponent, state, sums.data + row * sums.stride, sums.stride);
      const Real maximum = state.maximum;
      const bool is_huge = maximum >= arith::kHugeExponent || maximum <= -arith::kHugeExponent;
      for (int i = 0; i < count; i += kLanes) {
        Slabs::store(values + i, weights_of(Slabs::load(values + i), maximum, rule, is_huge));
      }
      add_weights(values, count, state);
    }
  }

  static void fold(Real* total, Real of_total, const Real* segment, Real of_segment, int width) {
    for (int i = 0; i < width; i += kLanes) {
      Slabs::store(total + i, fma(Slabs::load(segment + i), of_segment, Slabs::load(total + i) * of_total));
    }
  }

  static bool scale(Real* sums, int used, Real factor) {
    Mask nans{};
    Mask index{};
    for (int lane = 0; lane < kLanes; ++lane) index[lane] = lane;
    for (int i = 0; i < used; i += kLanes, index += kLanes) {
      const Vector scaled = fma(Slabs::load(sums + i), factor, Vector{});
      nans |= is_nan(scaled) & (index < used);
      Slabs::store(sums + i, scaled);
    }
    return any(nans);
  }

  [[gnu::flatten]] static void differentiate(Real* scores, Real* gradients, int count, WeightRule<Real> rule,
                                             const GradientSteps<Real>& steps) {
    for (int i = 0; i < count; i += kLanes) {
      const Vector weights = weights_of(Slabs::load(scores + i), steps.maximum, rule, false);
      Slabs::store(scores + i, weights);
      Vector result =
          weights * fma(Slabs::load(gradients + i), steps.value_scale, Lanes::splat(-steps.delta));
      Slabs::store(steps.of_biases + i, result + 0);
      if (steps.capped != nullptr) {
        const Vector capped = Slabs::load(steps.capped + i);
        result *= Isa::fma(-capped, capped, Lanes::splat(1));
      }
      Slabs::store(gradients + i, rounded(result, rule.dtype));
    }
  }

  static constexpr SoftmaxKernels<Real> kKernels{score, weigh, fold, scale, differentiate};

 private:
  static Vector fma(Vector x, Real y, Vector addend) { return Isa::fma(x, Lanes::splat(y), addend); }
  static Mask is_nan(Vector vector) { return vector != vector; }  // NOLINT(misc-redundant-expression)
  static bool any(Mask mask) { return Isa::any(reinterpret_cast<typename Isa::Ints>(mask)); }

  static Vector tanh(Vector value) {
    const Mask sign = reinterpret_cast<Mask>(value) & reinterpret_cast<Mask>(-Vector{});
    const Vector small = Functions::exp(-2 * reinterpret_cast<Vector>(reinterpret_cast<Mask>(value) ^ sign));
    return reinterpret_cast<Vector>(reinterpret_cast<Mask>((1 - small) * (1 / (1 + small))) | sign);
  }

  static Vector rounded(Vector values, [[maybe_unused]] DType dtype) {
    if constexpr (sizeof(Real) == 4) {
      if (dtype == DType::f16) {
        const auto halves = Isa::narrow_f16(values);
        return Isa::widen_f16(&halves);
      }
      if (dtype == DType::bf16) {
        const auto bits = reinterpret_cast<Words>(values);
        return is_nan(values) ? values
                              : reinterpret_cast<Vector>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16);
      }
    }
    return values;
  }

  // In the backward pass an exponent may be positive.
  static Vector exp2_on_grid(Vector exponents) {
    constexpr Real kRounder = 0x1.8p23;
    const Vector limited = exponents < 128 ? exponents : Lanes::splat(128);
    const Vector biased = limited + kRounder;
    const auto powers =
        reinterpret_cast<Vector>(reinterpret_cast<Words>(exp2_of_fraction(limited - (biased - kRounder))) +
                                 (reinterpret_cast<Words>(biased) << arith::kF32FractionBits));
    return exponents >= kLeastExponent ? powers : is_nan(exponents) ? exponents : Vector{};
  }

  static Vector weights_of(Vector scores, Real maximum, WeightRule<Real> rule,
                           [[maybe_unused]] bool is_huge) {
    const Vector exponents = scores * rule.to_exponent - maximum;
    if constexpr (sizeof(Real) == 4) {
      if (rule.dtype != DType::f32) {
        const Vector shifted =
            is_huge ? exponents + arith::kWeightGrid
                    : fma(scores, rule.to_exponent, Lanes::splat(arith::kWeightGrid - maximum));
        return rounded(exp2_on_grid(shifted - arith::kWeightGrid), rule.dtype);
      }
    }
    // This way, no subnormal result is computed, which is slow.
    return Functions::exp(exponents < kLeastExponent ? Lanes::splat(-kInfinity) : exponents * Known::kLn2);
  }

  static void raise(const Real* scores, int count, Real to_exponent, Softmax<Real>& state, Real* sums,
                    int width) {
    Vector most = Lanes::splat(-kInfinity);
    for (int i = 0; i < count; i += kLanes) {
      const Vector vector = Slabs::load(scores + i);
      most = vector > most ? vector : most;
    }
    most *= to_exponent;
    if (!any(most > state.maximum)) return;
    const Real factor = raise_maximum(state, Lanes::greatest_lane(most));
    for (int i = 0; i < width; i += kLanes) Slabs::store(sums + i, Slabs::load(sums + i) * factor);
  }

  template <int... kLane>
  static Vector add_neighbours(Vector low, Vector high, std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(low, high, (2 * kLane)...) +
           __builtin_shufflevector(low, high, (2 * kLane + 1)...);
  }

  static void add_weights(const Real* weights, int count, Softmax<Real>& state) {
    using Four [[gnu::vector_size(4 * sizeof(Real))]] = Real;
    Four sums;
    __builtin_memcpy(&sums, state.denominators, sizeof sums);
    for (int i = 0; i < count; i += kStripRows) {
      Real pairs[kStripRows / 2];
      for (int j = 0; j < kStripRows; j += 2 * kLanes) {
        Slabs::store(pairs + j / 2,
                     add_neighbours(Slabs::load(weights + i + j), Slabs::load(weights + i + j + kLanes),
                                    std::make_integer_sequence<int, kLanes>{}));
      }
      for (int j = 0; j < kStripRows / 2; j += 4) {
        Four next;
        __builtin_memcpy(&next, pairs + j, sizeof next);
        sums += next;
      }
    }
    __builtin_memcpy(state.denominators, &sums, sizeof sums);
  }
};

}  // namespace repro::cpu
