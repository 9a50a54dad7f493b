// Element types.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "repro/detail/host_device.hpp"

// CUDA's small types, declared so that pointers to them make views without a CUDA header.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace repro {

/// Every operation takes the first four. The 8-bit floats and the integers are for matrix products.
enum class DType : std::uint8_t { f16, bf16, f32, f64, e4m3, e5m2, i8, i32 };

/// The storage of an IEEE binary16 number. It has no arithmetic.
struct Float16 {
  std::uint16_t bits;
};

/// The storage of a bfloat16 number. It has no arithmetic.
struct BFloat16 {
  std::uint16_t bits;
};

/// The storage of an 8-bit float with no infinity, whose greatest value is 448. It has no arithmetic.
struct Float8E4M3 {
  std::uint8_t bits;
};

/// The storage of an 8-bit float that is the upper half of a binary16. It has no arithmetic.
struct Float8E5M2 {
  std::uint8_t bits;
};

/// Bytes in one element.
REPRO_HOST_DEVICE constexpr int size_of(DType dtype) {
  return 0x41118422 >> 4 * (static_cast<int>(dtype) & 7) & 15;  // a digit for each type, from the right
}

/// The enumerator's name, such as "bf16".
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
  } else if constexpr (std::is_same_v<Element, Float8E4M3> || std::is_same_v<Element, __nv_fp8_e4m3>) {
    return DType::e4m3;
  } else if constexpr (std::is_same_v<Element, Float8E5M2> || std::is_same_v<Element, __nv_fp8_e5m2>) {
    return DType::e5m2;
  } else if constexpr (std::is_same_v<Element, std::int8_t>) {
    return DType::i8;
  } else if constexpr (std::is_same_v<Element, std::int32_t>) {
    return DType::i32;
  } else {
    static_assert(std::is_same_v<Element, float>,
                  "not an element type of repro: fill in the view's fields instead");
    return DType::f32;
  }
}

}  // namespace repro
