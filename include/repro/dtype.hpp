/// @file
/// Element types.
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

/// The type of a view's elements. The 8-bit floats and the integers are for matrix products alone.
enum class DType : std::uint8_t { f16, bf16, f32, f64, e4m3, e5m2, i8, i32 };

/// The storage of an IEEE binary16 number. It has no arithmetic.
struct Float16 {
  std::uint16_t bits;  ///< The sign, exponent and fraction.

  /// Rounds to nearest even, whatever the rounding mode. Any NaN becomes `0x7FFF`.
  static Float16 from_float(float value);
  /// The same value, exactly.
  explicit operator float() const;
};

/// The storage of a bfloat16 number. It has no arithmetic.
struct BFloat16 {
  std::uint16_t bits;  ///< The sign, exponent and fraction.

  /// Rounds to nearest even, whatever the rounding mode. Any NaN becomes `0x7FFF`.
  static BFloat16 from_float(float value);
  /// The same value, exactly.
  explicit operator float() const;
};

/// The storage of an 8-bit float with no infinity, whose greatest value is 448. It has no arithmetic.
struct Float8E4M3 {
  std::uint8_t bits;  ///< The sign, exponent and fraction.
};

/// The storage of an 8-bit float that is the upper half of a binary16. It has no arithmetic.
struct Float8E5M2 {
  std::uint8_t bits;  ///< The sign, exponent and fraction.
};

namespace detail {

struct DTypeTraits {
  const char* name = "unknown";
  int bytes = 0;
  int fraction_bits = 0;  // of a float
  int min_exponent = 0;   // that of a float's least normal number
};

// The compiler reports an enumerator that has no row.
REPRO_HOST_DEVICE constexpr DTypeTraits traits(DType dtype) {
  switch (dtype) {
    case DType::f16: return {.name = "f16", .bytes = 2, .fraction_bits = 10, .min_exponent = -14};
    case DType::bf16: return {.name = "bf16", .bytes = 2, .fraction_bits = 7, .min_exponent = -126};
    case DType::f32: return {.name = "f32", .bytes = 4, .fraction_bits = 23, .min_exponent = -126};
    case DType::f64: return {.name = "f64", .bytes = 8, .fraction_bits = 52, .min_exponent = -1022};
    case DType::e4m3: return {.name = "e4m3", .bytes = 1, .fraction_bits = 3, .min_exponent = -6};
    case DType::e5m2: return {.name = "e5m2", .bytes = 1, .fraction_bits = 2, .min_exponent = -14};
    case DType::i8: return {.name = "i8", .bytes = 1};
    case DType::i32: return {.name = "i32", .bytes = 4};
  }
  return {};
}

// `traits(value).*kField`, for a field below 16. The whole column is packed into a constant, so that a kernel
// shifts where the switch would make it jump.
template <auto kField, class Enum>
REPRO_HOST_DEVICE constexpr int small_trait(Enum value) {
  static_assert(traits(static_cast<Enum>(16)).*kField == 0, "the table has outgrown 64 bits");
  constexpr std::uint64_t kColumn = [] {
    std::uint64_t column = 0;
    for (int row = 0; row < 16; ++row)
      column |= static_cast<std::uint64_t>(traits(static_cast<Enum>(row)).*kField) << 4 * row;
    return column;
  }();
  return static_cast<int>(kColumn >> 4 * (static_cast<int>(value) & 15) & 15);
}

// Each set names its members, so a new type belongs to none, and is refused until it is added to one.
REPRO_HOST_DEVICE constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
REPRO_HOST_DEVICE constexpr bool is_half_or_f32(DType dtype) { return is_half(dtype) || dtype == DType::f32; }
REPRO_HOST_DEVICE constexpr bool is_half_to_f64(DType dtype) {
  return is_half_or_f32(dtype) || dtype == DType::f64;
}
REPRO_HOST_DEVICE constexpr bool is_fp8(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }
REPRO_HOST_DEVICE constexpr bool is_integer(DType dtype) { return dtype == DType::i8 || dtype == DType::i32; }

}  // namespace detail

/// Bytes in one element.
REPRO_HOST_DEVICE constexpr int size_of(DType dtype) {
  return detail::small_trait<&detail::DTypeTraits::bytes>(dtype);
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
