#include "kernels/attention/cpu/simd_any_order.hpp"
#include "kernels/attention/cpu/simd_integers.hpp"
#include "kernels/attention/cpu/simd_masks.hpp"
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
const MaskKernels& compiled_kernels<MaskKernels, ThisIsa::kTarget>() {
  return SimdMasks<ThisIsa>::kKernels;
}

template <>
const AnyOrderWeightKernels& compiled_kernels<AnyOrderWeightKernels, ThisIsa::kTarget>() {
  return SimdAnyOrder<ThisIsa>::kKernels;
}

template <>
const IntegerKernels& compiled_kernels<IntegerKernels, ThisIsa::kTarget>() {
  return SimdIntegers<ThisIsa>::kKernels;
}

}  // namespace repro::cpu
