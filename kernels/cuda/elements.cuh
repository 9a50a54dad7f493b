// Neighbouring elements that a thread loads or stores at once.
#pragma once

#include "kernels/arith/formats.hpp"
#include "kernels/cuda/alignment.hpp"

namespace repro::cuda {

template <class Element, int kCount>
struct alignas(sizeof(Element) * kCount < kPieceBytes ? sizeof(Element) * kCount : kPieceBytes) Elements {
  Element at[kCount];

  template <class Function>
  __device__ __forceinline__ static Elements from(const Function& function) {
    Elements all;
#pragma unroll
    for (int i = 0; i < kCount; ++i) all.at[i] = static_cast<Element>(function(i));
    return all;
  }

  __device__ __forceinline__ Elements operator+(const Elements& right) const {
    return from([&](int i) { return at[i] + right.at[i]; });
  }
};

// One 16-bit float, or an even number. They stay in their words, since taking them apart would make each load
// wait.
template <int kCount>
using Halves =
    std::conditional_t<kCount == 1, Elements<std::uint16_t, 1>, Elements<std::uint32_t, (kCount + 1) / 2>>;

template <DType kType, int kCount>
__device__ __forceinline__ Elements<float, kCount> widen_halves(const Halves<kCount>& halves) {
  return Elements<float, kCount>::from(
      [&](int i) { return arith::widen(static_cast<std::uint16_t>(halves.at[i / 2] >> i % 2 * 16), kType); });
}

// Into f32, f16 or bf16, as `store_element` does. The address is aligned as the elements stored are.
template <int kCount>
__device__ __forceinline__ void store_floats(void* data, DType dtype, std::int64_t index,
                                             const Elements<float, kCount>& values) {
  using Narrowed = Elements<std::uint16_t, kCount>;
  auto* const narrowed = reinterpret_cast<Narrowed*>(static_cast<std::uint16_t*>(data) + index);
  if (dtype == DType::f32) {
    *reinterpret_cast<Elements<float, kCount>*>(static_cast<float*>(data) + index) = values;
  } else if (dtype == DType::f16) {
    *narrowed = Narrowed::from([&](int i) { return arith::narrow(values.at[i], DType::f16); });
  } else {
    *narrowed = Narrowed::from([&](int i) { return arith::narrow(values.at[i], DType::bf16); });
  }
}

}  // namespace repro::cuda
