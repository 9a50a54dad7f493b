// How split_k cuts K into leaves and long leaves are cut into runs, and the order in which their sums are
// added.
#pragma once

#include <algorithm>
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

// One chain takes at most this many k. A longer one would lose digits, as its sum outgrows its terms.
inline constexpr int kRunDepth = 1 << 16;

constexpr std::int64_t leaf_length(std::int64_t k, std::int64_t split_k, int element_bytes) {
  return round_up<std::int64_t>(ceil_div(k, split_k), leaf_unit(element_bytes));
}

// The sums that can wait at once for a right-hand neighbour, in a tree of this many runs.
constexpr int tree_levels(std::int64_t runs) {
  return runs <= 1 ? 0 : static_cast<int>(std::bit_width(static_cast<std::uint64_t>(runs - 1)));
}

// The runs of all leaves, numbered in order. Each leaf gets a power of two of numbers, of which the last may
// stand for empty runs. So one pairwise tree over all runs is each leaf's tree, under the tree of the leaves.
// An empty run is +0 and no sum is -0, so it changes nothing.
template <class Index>
struct RunsOf {
  Index k = 0;
  Index leaf_length = 0;
  Index count = 0;      // up to the last that has products
  int leaf_levels = 0;  // of the tree, within a leaf

  bool operator==(const RunsOf&) const = default;

  // A run ends where the next one starts.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr Index first_k(Index run) const {
    if (run >= count) return k;
    const Index leaf = run >> leaf_levels;
    const Index in_leaf = (run - (leaf << leaf_levels)) * kRunDepth;
    return leaf * leaf_length + (in_leaf < leaf_length ? in_leaf : leaf_length);
  }

  [[nodiscard]] constexpr Index longest() const { return first_k(1); }
};
using Runs = RunsOf<std::int64_t>;

constexpr Runs cut_runs(std::int64_t k, std::int64_t leaf_length) {
  if (k == 0) return {};
  const int leaf_levels = tree_levels(ceil_div<std::int64_t>(std::min(k, leaf_length), kRunDepth));
  const std::int64_t last_leaf = (k - 1) / leaf_length;
  const auto in_last_leaf = ceil_div<std::int64_t>(k - last_leaf * leaf_length, kRunDepth);
  return {k, leaf_length, (last_leaf << leaf_levels) + in_last_leaf, leaf_levels};
}

// For sums that are exact, in any order.
constexpr Runs one_run(std::int64_t k) { return {k, k, k == 0 ? 0 : 1, 0}; }

// Runs arrive in order, and the tree grows like a binary counter: before run `index`, a sum of 2^level
// runs waits at each level whose bit is set in `index`.
struct TreeStep {
  std::uint64_t add_levels;  // bit mask: add these waiting sums to the run's, lowest level first
  std::uint64_t park_level;  // one bit: the result then waits there. Zero for the root.
};

REPRO_HOST_DEVICE constexpr TreeStep tree_step(std::int64_t index, std::int64_t runs) {
  const auto waiting = static_cast<std::uint64_t>(index);
  if (index == runs - 1) return {waiting, 0};
  const std::uint64_t first_free = ~waiting & (waiting + 1);
  return {first_free - 1, first_free};
}

}  // namespace repro::arith
