// Elementwise formulas, for any vector width.
#include "kernels/cpu/simd_lanes.hpp"
#include "kernels/cpu/this_isa.hpp"
#include "kernels/elementwise/cpu/kernels.hpp"
#include "kernels/elementwise/math/estimates.hpp"

namespace repro::cpu {
namespace {

using elementwise::Boundaries;
using elementwise::Formula;

template <class Real>
struct EstimateLanes : SimdLanes<ThisIsa, Real> {
  using Value = typename SimdLanes<ThisIsa, Real>::Value;
  using Bits [[gnu::vector_size(sizeof(Value))]] = detail::Unsigned<8 * sizeof(Real)>;

  static Value multiply_add(Value x, Value y, Value addend) { return ThisIsa::multiply_add(x, y, addend); }
  static Value rough_divide(Value dividend, Value divisor) { return dividend / divisor; }
  static Value rough_rsqrt(Value value) { return 1 / sqrt(value); }

  // A compiler will not join the lanes' roots, since each may set errno.
  static Value sqrt(Value value) {
#if defined(REPRO_TARGET_AVX512)
    if constexpr (sizeof(Real) == 4) return _mm512_maskz_sqrt_ps(0xFFFF, value);
    if constexpr (sizeof(Real) == 8) return _mm512_maskz_sqrt_pd(0xFF, value);
#elif defined(REPRO_TARGET_AVX2)
    if constexpr (sizeof(Real) == 4) return _mm256_sqrt_ps(value);
    if constexpr (sizeof(Real) == 8) return _mm256_sqrt_pd(value);
#else
    for (std::size_t lane = 0; lane < sizeof value / sizeof(Real); ++lane)
      value[lane] = std::sqrt(value[lane]);
    return value;
#endif
  }
};

// ElementwiseKernels describes the public functions.
template <class Real>
class SimdElementwise {
  using Slabs = SimdSlabs<ThisIsa, Real>;
  using Lanes = EstimateLanes<Real>;
  using Vector = typename Slabs::Vector;
  using Estimates = elementwise::Estimates<Lanes>;
  static constexpr int kLanes = Slabs::kLanes;
  static constexpr bool kWide = sizeof(Real) == 8;
  using Floats [[gnu::vector_size(kLanes * sizeof(float))]] = float;

 public:
  static void arithmetic(Formula formula, const Real* x, const Real* y, Real* results, int count) {
    elementwise::with_arithmetic(formula, [=](auto known) {
      for (int i = 0; i < count; i += kLanes) {
        Slabs::store(results + i, Estimates::template of<decltype(known)::value>(Slabs::load(x + i),
                                                                                 Slabs::load(y + i), 0));
      }
    });
  }

  static void round_correctly(Formula formula, const float* x, const float* y, float* results, int count,
                              DType out, const Boundaries<Real>& boundaries) {
    constexpr Formula kFirst = kWide ? Formula::rsqrt : Formula::copy;
    constexpr Formula kLast = kWide ? Formula::cube : Formula::minimum;
    if constexpr (kWide) {
      if (formula == Formula::pow) return round_all<Formula::pow>(x, y, results, count, out, boundaries);
    }
    elementwise::with_formula<kFirst, kLast>(formula, [&](auto known) {
      round_all<decltype(known)::value>(x, y, results, count, out, boundaries);
    });
  }

  static constexpr ElementwiseKernels<Real> kKernels{arithmetic, round_correctly};

 private:
  static Vector widened(const float* values) {
    if constexpr (kWide) return ThisIsa::widen_f32(values);
    return Slabs::load(values);
  }

  // The inner loop makes no call, so its constants stay in registers.
  template <Formula kFormula>
  [[gnu::flatten, gnu::noinline]] static void round_all(const float* x, const float* y, float* results,
                                                        int count, DType out,
                                                        const Boundaries<Real> boundaries) {
    for (int i = 0; i < count; i += kLanes) {
      decltype(Vector{} < 0) in_doubt{};
      for (; i < count; i += kLanes) {
        const Vector estimate =
            Estimates::template of<kFormula>(widened(x + i), widened(y + i), boundaries.example);
        const Floats nearest = __builtin_convertvector(estimate, Floats);
        Slabs::store(results + i, nearest);
        in_doubt = boundaries.template are_near<Lanes>(estimate);
        if (ThisIsa::any(reinterpret_cast<typename ThisIsa::Ints>(in_doubt))) break;
      }
      for (int lane = 0; lane < kLanes && i + lane < count; ++lane) {
        if (in_doubt[lane] != 0) results[i + lane] = settle(kFormula, x[i + lane], y[i + lane], out);
      }
    }
  }
};

}  // namespace

template <>
const ElementwiseKernels<float>& compiled_kernels<ElementwiseKernels<float>, ThisIsa::kTarget>() {
  return SimdElementwise<float>::kKernels;
}

template <>
const ElementwiseKernels<double>& compiled_kernels<ElementwiseKernels<double>, ThisIsa::kTarget>() {
  return SimdElementwise<double>::kKernels;
}

}  // namespace repro::cpu
