#include "src/check/replay/ulp_errors.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "src/compare/numbers.hpp"

namespace repro::check {
namespace {

// Calls `visit` with the indices at which each row of `corner` starts, in `whole` and in itself.
template <class Visit>
void for_each_corner_row(const PlacedTensor& whole, const PlacedTensor& corner, const Visit& visit) {
  if (corner.buffer.size() == 0) return;
  const MatrixBatch large = whole.matrices();
  const MatrixBatch small = corner.matrices();
  for (std::int64_t matrix = 0; matrix < small.count; ++matrix) {
    for (std::int64_t row = 0; row < small.first.rows; ++row) {
      visit((matrix * large.first.rows + row) * large.first.cols,
            (matrix * small.first.rows + row) * small.first.cols);
    }
  }
}

class ErrorTally {
 public:
  explicit ErrorTally(compare::ElementType type) : type_(type) {}

  void add(const compare::ElementPair& pair) {
    ++errors_.elements;
    const double expected = value_at(type_, pair.b.data());
    if (std::isfinite(expected)) squared_values_ += static_cast<long double>(expected) * expected;
    if (pair.a == pair.b) {
      ++errors_.by_bit_width[0];
      return;
    }
    const double given = value_at(type_, pair.a.data());
    if (given == expected || (std::isnan(given) && std::isnan(expected))) {
      ++errors_.by_bit_width[0];
      ++errors_.other_bits;
    } else if (const std::optional<compare::Gap> gap = gap_between(type_, pair)) {
      add_gap(pair, *gap);
    } else if (errors_.not_finite++ == 0) {
      errors_.first_not_finite = pair;
    }
  }

  UlpErrors finish() {
    if (errors_.worst) {
      errors_.mean_ulps = total_ulps_ / static_cast<double>(errors_.elements - errors_.not_finite);
      errors_.relative_rms_gap = static_cast<double>(std::sqrt(squared_gaps_ / squared_values_));
    }
    return errors_;
  }

 private:
  void add_gap(const compare::ElementPair& pair, const compare::Gap& gap) {
    ++errors_.by_bit_width[std::bit_width(gap.ulps)];
    total_ulps_ += static_cast<double>(gap.ulps);
    squared_gaps_ += static_cast<long double>(gap.size) * gap.size;
    errors_.max_gap = std::max(errors_.max_gap, gap.size);
    if (gap.ulps <= errors_.max_ulps) return;
    errors_.max_ulps = gap.ulps;
    errors_.worst = pair;
  }

  compare::ElementType type_;
  UlpErrors errors_;
  double total_ulps_ = 0;
  // Their range holds the square of any double.
  long double squared_gaps_ = 0;
  long double squared_values_ = 0;
};

}  // namespace

UlpErrors measure_errors(const PlacedTensor& out, const PlacedTensor& expected) {
  const int size = size_of(out.dtype);
  ErrorTally tally(compare::element_type_of(out.dtype));
  for_each_corner_row(out, expected, [&](std::int64_t in_out, std::int64_t in_expected) {
    for (std::int64_t col = 0; col < expected.shape.back(); ++col) {
      compare::ElementPair pair{in_out + col};
      std::memcpy(pair.a.data(), out.buffer.data() + pair.index * size, size);
      std::memcpy(pair.b.data(), expected.buffer.data() + (in_expected + col) * size, size);
      tally.add(pair);
    }
  });
  return tally.finish();
}

std::int64_t count_differing(const PlacedTensor& out, const PlacedTensor& expected) {
  const int size = size_of(out.dtype);
  const std::int64_t row_bytes = expected.shape.back() * size;
  std::int64_t count = 0;
  for_each_corner_row(out, expected, [&](std::int64_t in_out, std::int64_t in_expected) {
    const std::byte* a = out.buffer.data() + in_out * size;
    const std::byte* b = expected.buffer.data() + in_expected * size;
    if (std::memcmp(a, b, row_bytes) == 0) return;
    for (std::int64_t at = 0; at < row_bytes; at += size)
      count += std::memcmp(a + at, b + at, size) != 0 ? 1 : 0;
  });
  return count;
}

}  // namespace repro::check
