#include "kernels/cpu/simd_slabs.hpp"
#include "kernels/cpu/this_isa.hpp"

namespace repro::cpu {
namespace {

template <class Real>
struct SimdLines {
  using Isa = ThisIsa;
  using Slabs = SimdSlabs<Isa, Real>;
  using Vector = typename Slabs::Vector;

  static void add_multiple(Real factor, const Line<const void>& line, Real* sums) {
    Slabs::for_each_vector(line, line.count, [factor, sums](int i, Vector vector) {
      Slabs::store(sums + i, Isa::fma(Slabs::broadcast(factor), vector, Slabs::load(sums + i)));
    });
  }

  static constexpr LineKernels<Real> kKernels{Slabs::widen, add_multiple, Slabs::narrow};
};

}  // namespace

template <>
const LineKernels<float>& compiled_kernels<LineKernels<float>, ThisIsa::kTarget>() {
  return SimdLines<float>::kKernels;
}

template <>
const LineKernels<double>& compiled_kernels<LineKernels<double>, ThisIsa::kTarget>() {
  return SimdLines<double>::kKernels;
}

}  // namespace repro::cpu
