// Each target's source file includes this with its own compiler flags. All SIMD code is a member of a
// template over that file's private Isa, and calls no shared inline function at run time: the linker could
// otherwise give one target's instructions to another.
#pragma once

#include "kernels/cpu/simd_chains.hpp"
#include "kernels/cpu/simd_exact.hpp"
#include "kernels/cpu/simd_ieee.hpp"
#include "kernels/cpu/simd_reduce.hpp"
#include "kernels/cpu/simd_rows.hpp"

namespace repro::cpu {

template <class Isa, class Real>
consteval IeeeKernels<Real> ieee_kernels() noexcept {
  return {SimdIeee<Isa, Real>::advance, SimdIeee<Isa, Real>::add_multiple, SimdSlabs<Isa, Real>::narrow};
}

template <class Isa, class Real>
consteval RowKernels<Real> row_kernels() noexcept {
  using Steps = SimdRows<Isa, Real>;
  return {SimdSlabs<Isa, Real>::widen,
          Steps::greatest,
          Steps::rescale,
          Steps::exp,
          Steps::add,
          Steps::multiply,
          Steps::activate};
}

template <class Isa>
consteval Target make_target(const char* name) noexcept {
  return {name,
          ieee_kernels<Isa, float>(),
          ieee_kernels<Isa, double>(),
          SimdChains<Isa>::advance,
          SimdReduce<Isa>::add_pairwise,
          SimdReduce<Isa>::estimate,
          {SimdExact<Isa>::lay_out, SimdExact<Isa>::widen, SimdExact<Isa>::survey, SimdExact<Isa>::split,
           SimdExact<Isa>::decide},
          row_kernels<Isa, float>(),
          row_kernels<Isa, double>()};
}

}  // namespace repro::cpu
