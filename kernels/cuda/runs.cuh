// A thread's eight neighbouring elements of a row, in any float type and layout.
#pragma once

#include "kernels/cuda/elements.cuh"

namespace repro::cuda {

inline constexpr int kRunLength = 8;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;

template <DType kType>
using StoredAs = std::conditional_t<kType == DType::f64, double,
                                    std::conditional_t<kType == DType::f32, float, std::uint16_t>>;

// Code for f64 is compiled only where Real is double.
template <class Real, class Work>
__device__ __forceinline__ void with_float_type(DType dtype, const Work& work) {
  if (dtype == DType::bf16) return work.template operator()<DType::bf16>();
  if (dtype == DType::f16) return work.template operator()<DType::f16>();
  if constexpr (sizeof(Real) == 8) {
    if (dtype == DType::f64) return work.template operator()<DType::f64>();
  }
  work.template operator()<DType::f32>();
}

// Where a run lies. `left` counts the elements from there to the row's end, and may be negative.
struct RunPlace {
  std::int64_t index;
  std::int64_t stride;
  std::int64_t left;

  [[nodiscard]] __device__ __forceinline__ int count() const {
    return left >= kRunLength ? kRunLength : left > 0 ? static_cast<int>(left) : 0;
  }
  [[nodiscard]] __device__ __forceinline__ bool moves_whole(const void* first) const {
    return left >= kRunLength && stride == 1 && reinterpret_cast<std::uintptr_t>(first) % kPieceBytes == 0;
  }
};

// Elements past the row's end are +0.
template <class Real>
__device__ __forceinline__ void load_run(const void* data, DType dtype, const RunPlace& place,
                                         Real (&values)[kRunLength]) {
  with_float_type<Real>(dtype, [&]<DType kType>() {
    using Run = Elements<StoredAs<kType>, kRunLength>;
    const auto* first = static_cast<const StoredAs<kType>*>(data) + place.index;
    const Run run = place.moves_whole(first)
                        ? *reinterpret_cast<const Run*>(first)
                        : Run::from([&](int i) { return i < place.count() ? first[i * place.stride] : 0; });
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) {
      if constexpr (arith::is_half(kType)) {
        values[i] = arith::widen(run.at[i], kType);
      } else {
        values[i] = run.at[i];
      }
    }
  });
}

// The values come from arithmetic, which has given a NaN in f32 the contract's bits.
template <class Real>
__device__ __forceinline__ void store_run(void* data, DType dtype, const RunPlace& place,
                                          const Real (&values)[kRunLength]) {
  with_float_type<Real>(dtype, [&]<DType kType>() {
    using Bits = std::conditional_t<kType == DType::f64, std::uint64_t,
                                    std::conditional_t<kType == DType::f32, std::uint32_t, std::uint16_t>>;
    using Run = Elements<Bits, kRunLength>;
    const Run run = Run::from([&](int i) {
      if constexpr (sizeof(Real) == 8) {
        return arith::round_to_bits(values[i], kType);
      } else if constexpr (kType == DType::f32) {
        return __float_as_uint(values[i]);
      } else {
        return arith::narrow(values[i], kType);
      }
    });
    Bits* first = static_cast<Bits*>(data) + place.index;
    if (place.moves_whole(first)) {
      *reinterpret_cast<Run*>(first) = run;
      return;
    }
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) {
      if (i < place.count()) first[i * place.stride] = run.at[i];
    }
  });
}

}  // namespace repro::cuda
