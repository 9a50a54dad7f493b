#pragma once

#include <array>
#include <type_traits>

#include "repro/dtype.hpp"

namespace repro::arith {

inline constexpr std::array kAllTypes{DType::f16, DType::bf16, DType::f32, DType::f64};

template <auto kValue>
using Constant = std::integral_constant<decltype(kValue), kValue>;

// Calls `work` with one of those types as a compile-time constant.
template <class Work>
decltype(auto) with_dtype(DType dtype, const Work& work) {
  switch (dtype) {
    case DType::f16: return work(Constant<DType::f16>{});
    case DType::bf16: return work(Constant<DType::bf16>{});
    case DType::f32: return work(Constant<DType::f32>{});
    case DType::f64:
    case DType::e4m3:  // Validation lets none of these four through.
    case DType::e5m2:
    case DType::i8:
    case DType::i32: break;
  }
  return work(Constant<DType::f64>{});
}

}  // namespace repro::arith
