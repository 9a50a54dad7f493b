// Comparing two tensors in one pass, in a fixed amount of memory.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "src/compare/tensor.hpp"

namespace repro::compare {

// Two finite numbers pass if they are within `ulp` steps, or if |a - b| <= atol + rtol * |b|. Under any
// tolerance, so do two NaNs. An infinity passes only against itself. Integers get no `rtol`, and
// booleans no tolerance at all.
struct Tolerance {
  std::optional<std::uint64_t> ulp = std::nullopt;
  std::optional<double> rtol = std::nullopt;
  std::optional<double> atol = std::nullopt;

  [[nodiscard]] bool given() const { return ulp || rtol || atol; }
};

struct CompareOptions {
  Tolerance tolerance = {};
  bool track_argmax = false;  // along the last axis
  // A WrittenAs for each element, if both sides have them. Two integers get no `rtol`, and a word no
  // tolerance.
  ElementStream* a_written_as = nullptr;
  ElementStream* b_written_as = nullptr;
};

using ElementBits = std::array<std::byte, 16>;  // little-endian, padded with zeros

struct ElementPair {
  std::int64_t index = 0;  // in row-major order
  ElementBits a{};
  ElementBits b{};
};

struct RowRange {
  std::int64_t first = 0;
  std::int64_t last = 0;  // included
};

// Where the differing elements lie. A cell covers `rows_per_cell` by `columns_per_cell` elements, or fewer
// at the tensor's edges.
struct DifferenceMap {
  static constexpr std::int64_t kMaxRows = 32;
  static constexpr std::int64_t kMaxColumns = 64;

  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t rows_per_cell = 1;
  std::int64_t columns_per_cell = 1;
  std::vector<std::int64_t> counts;  // rows x columns, row-major; empty if nothing differs
};

// Differing pairs that have no gap to measure. A complex element counts once for each part.
struct SpecialCounts {
  std::int64_t nan_in_a = 0;  // and not in b
  std::int64_t nan_in_b = 0;
  std::int64_t nan_bits = 0;    // both are NaNs, with another sign or payload
  std::int64_t infinities = 0;  // against a finite number or the other infinity
  std::int64_t signed_zeros = 0;
};

struct ArgmaxChange {
  std::int64_t rows = 0;  // how many change
  std::int64_t first_row = 0;
  std::int64_t column_in_a = 0;  // in that row
  std::int64_t column_in_b = 0;
};

// A row is a run along the last axis; rows are numbered in row-major order.
struct Difference {
  static constexpr std::size_t kMaxRowRanges = 16;

  TensorInfo a;
  TensorInfo b;
  Tolerance tolerance;
  // Unequal float types are widened to this one. Nothing, and the fields below are unset, if the shapes or
  // the types allow no comparison of elements.
  std::optional<ElementType> compared_as;

  std::int64_t elements = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t differing = 0;         // in their bits
  std::int64_t beyond_tolerance = 0;  // with no tolerance, all that differ
  std::int64_t differing_rows = 0;
  std::vector<RowRange> row_ranges;  // the first kMaxRowRanges
  DifferenceMap map;
  SpecialCounts specials;

  std::optional<ElementPair> first;
  std::optional<ElementPair> first_beyond_tolerance;  // only with a tolerance
  std::optional<ElementPair> worst;                   // the first with `max_gap`, if that is above zero

  // Over the pairs of finite numbers.
  double max_gap = 0;
  std::uint64_t max_ulps = 0;  // for integers, the gap
  double rms_gap = 0;
  double rms_value = 0;  // of the larger magnitude in each pair
  // The narrowest float type whose significand holds all the values of one side: bf16 for bf16 results that
  // were saved as f32.
  std::optional<ElementType> precision;

  std::optional<ArgmaxChange> argmax;  // if it was tracked, even if no row changes

  [[nodiscard]] bool same_layout() const { return a.has_layout_of(b); }
  [[nodiscard]] bool identical() const { return same_layout() && differing == 0; }
  [[nodiscard]] bool passes() const { return same_layout() && beyond_tolerance == 0; }
  [[nodiscard]] double relative_gap() const { return rms_value > 0 ? rms_gap / rms_value : 0; }
};

// Reads both streams to their ends, whatever their shapes. Throws std::runtime_error if it compares elements
// and a stream's length does not fit its shape. The thread must keep subnormal numbers.
Difference compare_tensors(const TensorInfo& a, ElementStream& a_elements, const TensorInfo& b,
                           ElementStream& b_elements, const CompareOptions& options = {});

// As fast as memcmp. It stops at the first difference, and otherwise reads both to their ends.
bool same_bytes(ElementStream& a, ElementStream& b);

}  // namespace repro::compare
