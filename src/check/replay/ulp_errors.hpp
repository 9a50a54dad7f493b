// How far a GEMM's output lies from another result.
#pragma once

#include <array>

#include "src/check/replay/operands.hpp"
#include "src/compare/difference.hpp"

namespace repro::check {

// A distance counts the steps between two values of the type.
struct UlpErrors {
  std::int64_t elements = 0;
  // Entry i counts the distances of i bits: 0, then 1, then 2 and 3, and so on. Two NaNs are 0 apart, and so
  // are two zeros.
  std::array<std::int64_t, 65> by_bit_width{};
  std::int64_t other_bits = 0;  // 0 apart, but not identical
  // A NaN or an infinity against anything else, which has no distance.
  std::int64_t not_finite = 0;
  std::optional<compare::ElementPair> first_not_finite;
  std::optional<compare::ElementPair> worst;  // the first with `max_ulps`, if that is above zero
  std::uint64_t max_ulps = 0;
  double mean_ulps = 0;
  double max_gap = 0;
  double relative_rms_gap = 0;  // against the expected values
};

// Both are on the host, and of one type. `expected` has the first rows and columns of each matrix of `out`,
// and the rest is left out. In a pair, a is out's element, and the index is its place there.
UlpErrors measure_errors(const PlacedTensor& out, const PlacedTensor& expected);
std::int64_t count_differing(const PlacedTensor& out, const PlacedTensor& expected);

}  // namespace repro::check
