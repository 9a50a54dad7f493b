// How split_k cuts K into leaves, and the order in which their sums are added.
#pragma once

#include <bit>
#include <cstdint>

#include "kernels/arith/host_device.hpp"

namespace repro::arith {

// 8-bit floats restart their chain after this many k, and a block scale covers as many.
inline constexpr int kPartDepth = 128;

// A leaf is a whole number of these. `element_bytes` is of the narrower input.
REPRO_HOST_DEVICE constexpr int leaf_unit(int element_bytes) {
  return element_bytes == 1 ? kPartDepth : 32 / element_bytes;
}

// Only the leaves that hold products are counted. The rest are +0 and no sum is -0, so they change nothing.
struct Leaves {
  std::int64_t length = 0;
  std::int64_t count = 0;

  bool operator==(const Leaves&) const = default;
};

constexpr Leaves cut_leaves(std::int64_t k, std::int64_t split_k, int element_bytes) {
  if (k == 0) return {};
  const std::int64_t length = round_up<std::int64_t>((k - 1) / split_k + 1, leaf_unit(element_bytes));
  return {length, ceil_div(k, length)};
}

// The sums that can wait at once for a right-hand neighbour, in a tree of this many leaves.
constexpr int tree_levels(std::int64_t leaves) {
  return leaves <= 1 ? 0 : static_cast<int>(std::bit_width(static_cast<std::uint64_t>(leaves - 1)));
}

// Leaves arrive in order, and the tree grows like a binary counter: before leaf `index`, a sum of 2^level
// leaves waits at each level whose bit is set in `index`.
struct TreeStep {
  std::uint64_t add_levels;  // bit mask: add these waiting sums to the leaf's, lowest level first
  std::uint64_t
      park_level;  // one bit: the result then waits there. Zero for the last leaf, which gives the root.
};

REPRO_HOST_DEVICE constexpr TreeStep tree_step(std::int64_t index, std::int64_t leaves) {
  const auto waiting = static_cast<std::uint64_t>(index);
  if (index == leaves - 1) return {waiting, 0};
  const std::uint64_t first_free = ~waiting & (waiting + 1);
  return {first_free - 1, first_free};
}

}  // namespace repro::arith
