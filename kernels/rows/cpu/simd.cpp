// The steps of operations on rows, for any vector width.
#include "kernels/arith/elementary.hpp"
#include "kernels/cpu/simd_lanes.hpp"
#include "kernels/cpu/this_isa.hpp"
#include "kernels/rows/cpu/kernels.hpp"

namespace repro::cpu {

// RowKernels describes the public functions.
template <class Isa, class Real>
class SimdRows {
  using Slabs = SimdSlabs<Isa, Real>;
  using Vector = typename Slabs::Vector;
  static constexpr int kLanes = Slabs::kLanes;

 public:
  static Real greatest(const Real* values, int count) {
    Vector most = Lanes::splat(values[0]);
    // Apart from the comparisons, whose chain it would lengthen.
    Vector nans{};
    const int whole = count / kLanes * kLanes;
    for (int i = 0; i < whole; i += kLanes) {
      const Vector vector = Slabs::load(values + i);
      most = most > vector ? most : vector;
      nans = vector != vector ? vector : nans;  // NOLINT(misc-redundant-expression)
    }
    most = nans != 0 ? nans : most;
    Real result = values[0];
    for (int lane = 0; lane < kLanes; ++lane) result = Lanes::greater(result, most[lane]);
    for (int i = whole; i < count; ++i) result = Lanes::greater(result, values[i]);
    return result;
  }

  static void rescale(Real* values, int count, Real shift, Real factor) {
    transform(values, count, [=](Vector vector, int) { return (vector - shift) * factor; });
  }

  static void exp(Real* values, int count, Real shift) {
    transform(values, count, [=](Vector vector, int) { return Functions::exp(vector - shift); });
  }

  static void add(Real* values, int count, const Real* terms) {
    transform(values, count, [=](Vector vector, int i) { return vector + Slabs::load(terms + i); });
  }

  static void multiply(Real* values, int count, const Real* factors) {
    transform(values, count, [=](Vector vector, int i) { return vector * Slabs::load(factors + i); });
  }

  static void activate(Real* values, int count, Activation function) {
    arith::with_activation(
        function, [&]<Activation kFunction>(std::integral_constant<Activation, kFunction>) {
          transform(values, count,
                    [](Vector vector, int) { return Functions::template activate<kFunction>(vector); });
        });
  }

  static constexpr RowKernels<Real> kKernels{greatest, rescale, exp, add, multiply, activate};

 private:
  using Lanes = SimdLanes<Isa, Real>;
  using Functions = arith::Elementary<Lanes>;

  template <class Function>
  [[gnu::flatten]] static void transform(Real* values, int count, const Function function) {
    for (int i = 0; i < count; i += kLanes) Slabs::store(values + i, function(Slabs::load(values + i), i));
  }
};

template <>
const RowKernels<float>& compiled_kernels<RowKernels<float>, ThisIsa::kTarget>() {
  return SimdRows<ThisIsa, float>::kKernels;
}

template <>
const RowKernels<double>& compiled_kernels<RowKernels<double>, ThisIsa::kTarget>() {
  return SimdRows<ThisIsa, double>::kKernels;
}

}  // namespace repro::cpu
