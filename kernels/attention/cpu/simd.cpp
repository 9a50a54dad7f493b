#include "kernels/attention/cpu/simd_any_order.hpp"
#include "kernels/attention/cpu/simd_softmax.hpp"
#include "kernels/cpu/this_isa.hpp"

namespace repro::cpu {

template <>
const SoftmaxKernels<float>& compiled_kernels<SoftmaxKernels<float>, ThisIsa::kTarget>() {
  return SimdSoftmax<ThisIsa, float>::kKernels;
}

template <>
const SoftmaxKernels<double>& compiled_kernels<SoftmaxKernels<double>, ThisIsa::kTarget>() {
  return SimdSoftmax<ThisIsa, double>::kKernels;
}

template <>
const AnyOrderKernels& compiled_kernels<AnyOrderKernels, ThisIsa::kTarget>() {
  return SimdAnyOrder<ThisIsa>::kKernels;
}

}  // namespace repro::cpu
