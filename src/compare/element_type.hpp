// The number types that dumps hold. The library computes in only some of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "repro/dtype.hpp"

namespace repro::compare {

// clang-format off
enum class ElementType : std::uint8_t {
  boolean, i8, i16, i32, i64, u8, u16, u32, u64,
  f16, bf16, f32, f64, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e8m0,
  c32, c64, c128,  // pairs of f16, f32 and f64
  // Compared as bits alone. Packed types count a byte as an element.
  long_double, packed_f4, packed_f6_e2m3, packed_f6_e3m2,
  opaque,  // a byte of something else, which TensorInfo::opaque_type names
};
// clang-format on

std::size_t size_of(ElementType type);
std::string_view name(ElementType type);
// With the leading one. For complex types, of a part; 0 for types that are not floating-point numbers.
int significand_bits(ElementType type);

inline bool is_complex(ElementType type) {
  return type == ElementType::c32 || type == ElementType::c64 || type == ElementType::c128;
}

// Our names, and NumPy's and PyTorch's, in any letter case.
std::optional<ElementType> element_type_named(std::string_view text);

ElementType element_type_of(DType dtype);
std::optional<DType> library_dtype(ElementType type);

}  // namespace repro::compare
