/// @file
/// What comparisons and dumps take.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "repro/view.hpp"

namespace repro {

namespace detail {

template <class T, class... Types>
concept OneOf = (std::is_same_v<std::remove_cv_t<T>, Types> || ...);

// Plain char is left out, so that text is not taken for a tensor.
template <class T>
concept Number = OneOf<T, float, double, Float16, BFloat16, Float8E4M3, Float8E5M2> ||
                 OneOf<T, __half, __nv_bfloat16, __nv_fp8_e4m3, __nv_fp8_e5m2> ||
                 (std::is_integral_v<T> && !OneOf<T, char>);

template <Number T>
std::string type_name() {
  if constexpr (OneOf<T, bool>) {
    return "bool";
  } else if constexpr (std::is_integral_v<T>) {
    return std::string(std::is_signed_v<T> ? "i" : "u").append(std::to_string(8 * sizeof(T)));
  } else {
    return std::string(name(dtype_of<T>()));
  }
}

}  // namespace detail

/// A copy of numbers in host memory, with their type and shape. The numbers may be float, double, the 16-bit
/// and 8-bit floats of repro or CUDA, integers or bool. Throws `Error` for a null pointer or an impossible
/// shape.
class HostTensor {
 public:
  /// One number, which has no axes.
  template <detail::Number T>
  HostTensor(const T& value) : HostTensor(&value, std::vector<std::int64_t>()) {}

  /// A vector, array or span, which has one axis.
  template <std::ranges::contiguous_range Range>
    requires detail::Number<std::ranges::range_value_t<Range>>
  HostTensor(const Range& values)
      : HostTensor(std::ranges::data(values), std::vector<std::int64_t>(1, std::ranges::ssize(values))) {}

  /// A list in braces, which has one axis.
  template <detail::Number T>
  HostTensor(std::initializer_list<T> values) : HostTensor(std::span(values)) {}

  /// A vector view with any stride, which has one axis.
  HostTensor(const ConstVectorView& view);
  /// A matrix view with any strides, which has two axes.
  HostTensor(const ConstMatrixView& view);
  /// The same as for a read-only vector.
  HostTensor(const VectorView& view) : HostTensor(ConstVectorView(view)) {}
  /// The same as for a read-only matrix.
  HostTensor(const MatrixView& view) : HostTensor(ConstMatrixView(view)) {}

  /// Dense and row-major, with any number of axes.
  template <detail::Number T>
  HostTensor(const T* data, std::vector<std::int64_t> shape)
      : HostTensor(data, detail::type_name<T>(), std::move(shape)) {}

  /// The same, of any type that `repro-check diff --dtype` knows, such as "e4m3".
  HostTensor(const void* data, std::string_view type, std::vector<std::int64_t> shape);

  /// The name that `repro-check` prints, such as "bf16".
  [[nodiscard]] std::string_view type() const { return type_; }
  /// The length of each axis.
  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }
  /// The elements, dense and row-major.
  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

  /// Prints the type and shape: "f32 [8, 768]".
  friend std::ostream& operator<<(std::ostream& out, const HostTensor& tensor);

 private:
  std::string type_;
  std::vector<std::int64_t> shape_;
  std::vector<std::byte> bytes_;
};

}  // namespace repro
