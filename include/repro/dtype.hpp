// Element types.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "repro/detail/host_device.hpp"

// CUDA's 16-bit types, declared so that pointers to them make views without a CUDA header.
struct __half;         // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
struct __nv_bfloat16;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

namespace repro {

enum class DType : std::uint8_t { f16, bf16, f32, f64 };

/// The storage of an IEEE binary16 number. It has no arithmetic.
struct Float16 {
  std::uint16_t bits;
};

/// The storage of a bfloat16 number. It has no arithmetic.
struct BFloat16 {
  std::uint16_t bits;
};

/// Bytes in one element.
REPRO_HOST_DEVICE constexpr int size_of(DType dtype) {
  return dtype == DType::f64 ? 8 : dtype == DType::f32 ? 4 : 2;
}

/// "f16", "bf16", "f32" or "f64".
std::string_view name(DType dtype);

/// The DType of the C++ type T.
template <class T>
REPRO_HOST_DEVICE constexpr DType dtype_of() {
  using Element = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Element, Float16> || std::is_same_v<Element, __half>) {
    return DType::f16;
  } else if constexpr (std::is_same_v<Element, BFloat16> || std::is_same_v<Element, __nv_bfloat16>) {
    return DType::bf16;
  } else if constexpr (std::is_same_v<Element, double>) {
    return DType::f64;
  } else {
    static_assert(std::is_same_v<Element, float>,
                  "not an element type of repro: fill in the view's fields instead");
    return DType::f32;
  }
}

}  // namespace repro
