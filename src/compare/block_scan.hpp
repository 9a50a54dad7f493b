// The loops that touch every element. Each works on a block that stays in the first-level cache.
#pragma once

#include "src/compare/difference.hpp"

namespace repro::compare {

inline constexpr std::size_t kBlockElements = 1024;

struct Block {
  const std::byte* a;
  const std::byte* b;
  std::size_t elements;
};

// A 0 or 1 for each element. The second half is room to work on complex ones.
using Marks = std::array<std::uint8_t, 2 * kBlockElements>;

// Of the pairs of finite numbers, apart from `specials`.
struct BlockMeasures {
  std::int64_t numbers = 0;
  double max_gap = 0;
  std::size_t worst = 0;  // found only if `max_gap` beats the gap that the caller gave
  std::uint64_t max_ulps = 0;
  long double gap_squares = 0;
  long double value_squares = 0;
  std::uint64_t bits_used_in_a = 0;  // the OR of the significands, aligned as in a double
  std::uint64_t bits_used_in_b = 0;
  SpecialCounts specials = {};
};

// The first greatest element. As in NumPy, a NaN is greater than any number.
struct Peak {
  std::int64_t rank;
  std::int64_t index;
};

// The two that mark return how many elements they marked.
std::int64_t mark_differing(ElementType type, const Block& block, Marks& marks);
std::int64_t mark_beyond(ElementType type, const Block& block, Tolerance tolerance, Marks& marks);
BlockMeasures measure(ElementType type, const Block& block, double gap_to_beat);
Peak find_peak(ElementType type, const std::byte* elements, std::size_t count);

}  // namespace repro::compare
