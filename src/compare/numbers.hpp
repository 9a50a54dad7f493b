// Single elements as numbers.
#pragma once

#include "src/compare/difference.hpp"

namespace repro::compare {

enum class NumberKind : std::uint8_t { integer, real, complex, bits_alone };

NumberKind kind_of(ElementType type);

// The distance between two finite elements. For complex ones, between the parts that are furthest apart.
struct Gap {
  double size = 0;  // at most the largest double
  std::uint64_t ulps = 0;
  double magnitude = 0;  // the larger of the two
};

std::optional<Gap> gap_between(ElementType type, const ElementPair& pair);

// Number `index` in `words`, where a complex element is two numbers. NaN for types that are bits alone.
double value_at(ElementType type, const std::byte* words, std::size_t index = 0);

}  // namespace repro::compare
