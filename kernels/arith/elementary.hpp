// exp and the activations as sequences of IEEE operations, for one number or a vector of them.
#pragma once

#include <cstddef>
#include <type_traits>

#include "kernels/arith/elementary_constants.hpp"
#include "kernels/arith/host_device.hpp"
#include "repro/rows.hpp"

namespace repro::arith {

// Lanes gives the type Number, a Value that holds one or several, and these operations on values: `splat`,
// `fma`, `divide_moderate`, `greater` (NaN if either is), and `low_bits_as_exponent`, which shifts the bits
// left by the fraction's width.
template <class Lanes>
class Elementary {
  using Real = typename Lanes::Number;
  using Value = typename Lanes::Value;
  using Known = Constants<Real>;
  static constexpr bool kWide = sizeof(Real) == 8;

 public:
  // By Horner's rule, times 2^kScaleLog2.
  template <const auto& kCoefficients, int kScaleLog2 = 0, std::size_t kFirst = 0>
  REPRO_HOST_DEVICE static Value polynomial(Value x) {
    constexpr Real kCoefficient = kCoefficients[kFirst] / static_cast<Real>(1ULL << -kScaleLog2);
    if constexpr (kFirst + 1 == sizeof kCoefficients / sizeof(Real)) {
      return Lanes::splat(kCoefficient);
    } else {
      return Lanes::fma(polynomial<kCoefficients, kScaleLog2, kFirst + 1>(x), x, Lanes::splat(kCoefficient));
    }
  }

  // For x that is not positive. The polynomial is made 2^kLift too small and the power of two as much too
  // large, so that one product rounds a subnormal result. At kLeast the power's exponent field is zero.
  REPRO_HOST_DEVICE static Value exp(Value x) {
    constexpr int kLift = kWide ? 60 : 32;
    constexpr Real kLeast = kWide ? -750.75 : -110;
    constexpr Real kRounder = kWide ? 0x1.8p52 + 1023 + kLift : 0x1.8p23 + 127 + kLift;
    x = Lanes::greater(Lanes::splat(kLeast), x);
    const Value biased = Lanes::fma(x, Lanes::splat(Known::kLog2E), Lanes::splat(kRounder));
    const Value k = biased - kRounder;
    const Value r =
        Lanes::fma(k, Lanes::splat(-Known::kLn2Rest), Lanes::fma(k, Lanes::splat(-Known::kLn2), x));
    return polynomial<Known::kExp, -kLift>(r) * Lanes::low_bits_as_exponent(biased);
  }

  template <Activation kFunction>
  REPRO_HOST_DEVICE static Value activate(Value x) {
    if constexpr (kFunction == Activation::sigmoid) {
      return sigmoid(x);
    } else {
      const Value gate = kFunction == Activation::silu   ? sigmoid(x)
                         : kFunction == Activation::gelu ? normal_distribution(x)
                                                         : sigmoid(x * polynomial<Known::kGeluTanh>(x * x));
      // Every gate is +0 below this, so minus infinity gives -0.
      return Lanes::greater(Lanes::splat(-1024), x) * gate;
    }
  }

 private:
  REPRO_HOST_DEVICE static Value sigmoid(Value x) {
    const Value small = exp(x < 0 ? x : -x);
    return Lanes::divide_moderate(x < 0 ? small : Lanes::splat(1), small + 1);
  }

  // The tail is computed directly: 1 + erf would cancel.
  REPRO_HOST_DEVICE static Value normal_distribution(Value x) {
    const Value a = -Lanes::greater(Lanes::splat(-Known::kTailEnd), x < 0 ? x : -x);
    const Value half = a * Real{-0.5};
    const Value exponent = half * a;
    const Value rough = exp(exponent);
    const Value density = Lanes::fma(rough, Lanes::fma(half, a, -exponent), rough);
    const Value reciprocal = Lanes::divide_moderate(Lanes::splat(1), a + 4);
    const Value tail = polynomial<Known::kTail>((a - 4) * reciprocal) * reciprocal * density;
    return x < 0 ? tail : 1 - tail;
  }
};

// Calls `work` with the function as a compile-time constant.
template <class Work>
REPRO_HOST_DEVICE void with_activation(Activation function, const Work& work) {
  switch (function) {
    case Activation::sigmoid: return work(std::integral_constant<Activation, Activation::sigmoid>{});
    case Activation::silu: return work(std::integral_constant<Activation, Activation::silu>{});
    case Activation::gelu: return work(std::integral_constant<Activation, Activation::gelu>{});
    case Activation::gelu_tanh: return work(std::integral_constant<Activation, Activation::gelu_tanh>{});
  }
}

}  // namespace repro::arith
