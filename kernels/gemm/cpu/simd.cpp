#include "kernels/cpu/this_isa.hpp"
#include "kernels/gemm/cpu/simd_chains.hpp"
#include "kernels/gemm/cpu/simd_exact.hpp"
#include "kernels/gemm/cpu/simd_ieee.hpp"
#include "kernels/gemm/cpu/simd_thin_chains.hpp"

namespace repro::cpu {

template <>
const ChainKernels& compiled_kernels<ChainKernels, ThisIsa::kTarget>() {
  using F32 = SimdIeee<ThisIsa, float>;
  using F64 = SimdIeee<ThisIsa, double>;
  static constexpr ChainKernels kKernels{F32::advance,
                                         F64::advance,
                                         F32::advance_cached,
                                         F64::advance_cached,
                                         SimdChains<ThisIsa>::advance,
                                         SimdThinChains<ThisIsa>::advance};
  return kKernels;
}

template <>
const ExactKernels& compiled_kernels<ExactKernels, ThisIsa::kTarget>() {
  using Exact = SimdExact<ThisIsa>;
  static constexpr ExactKernels kKernels{Exact::lay_out, Exact::widen, Exact::survey, Exact::split,
                                         Exact::decide};
  return kKernels;
}

}  // namespace repro::cpu
