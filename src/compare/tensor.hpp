// A tensor as comparisons take it: a description, and its elements in pieces.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "src/compare/element_type.hpp"

namespace repro::compare {

using Shape = std::vector<std::int64_t>;

struct TensorInfo {
  std::string name;  // any bytes: escape it wherever it is shown
  ElementType type = ElementType::f32;
  Shape shape;
};

// Gives the elements once, in row-major order and little-endian, however they are stored.
class ElementStream {
 public:
  virtual ~ElementStream() = default;

  // Some whole elements, at any alignment, which stay valid until the next call. Empty at the end. Damage
  // that shows only while reading, such as a wrong checksum, is thrown by the call that would return the end,
  // or earlier.
  virtual std::span<const std::byte> next() = 0;
};

}  // namespace repro::compare
