#pragma once

#include <cstdint>
#include <optional>

#include "src/compare/tensor.hpp"

namespace repro::dumps {

// `unit` times the number of elements. Nothing if a size is negative, or if the sizes other than 0 overflow,
// so that any product of a checked shape's sizes is safe.
inline std::optional<std::uint64_t> checked_size(const compare::Shape& shape, std::uint64_t unit) {
  auto product = static_cast<std::int64_t>(unit);
  bool is_empty = false;
  for (const std::int64_t size : shape) {
    is_empty |= size == 0;
    if (size < 0 || (size > 0 && __builtin_mul_overflow(product, size, &product))) return std::nullopt;
  }
  return is_empty ? 0 : product;
}

inline std::optional<std::uint64_t> checked_bytes(const compare::TensorInfo& tensor) {
  return checked_size(tensor.shape, size_of(tensor.type));
}

}  // namespace repro::dumps
