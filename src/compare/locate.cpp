#include "src/compare/locate.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "src/compare/vector_loops.hpp"

namespace repro::compare {
namespace {

constexpr std::int64_t kLongestShortRow = 16384;

std::int64_t divide_up(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }

}  // namespace

void RowTracker::add(std::int64_t start, std::span<const std::uint8_t> marks, std::int64_t marked) {
  const std::int64_t columns = result_.columns;
  const std::int64_t end = start + std::ssize(marks);
  std::int64_t row = std::max(next_row_, start / columns);
  if (marked == std::ssize(marks)) {
    if (row * columns < end) add_rows(row, (end - 1) / columns);
    return;
  }
  for (; row * columns < end; ++row) {
    const std::int64_t from = std::max(start, row * columns);
    const std::int64_t to = std::min(end, (row + 1) * columns);
    if (std::memchr(&marks[from - start], 1, to - from) != nullptr) add_rows(row, row);
  }
}

void RowTracker::add_rows(std::int64_t first, std::int64_t last) {
  std::vector<RowRange>& ranges = result_.row_ranges;
  if (!ranges.empty() && ranges.back().last + 1 == first) {
    ranges.back().last = last;
  } else if (ranges.size() < Difference::kMaxRowRanges) {
    ranges.push_back({first, last});
  }
  result_.differing_rows += last - first + 1;
  next_row_ = last + 1;
}

MapBuilder::MapBuilder(std::int64_t rows, std::int64_t columns) : columns_(columns) {
  if (rows == 0 || columns == 0) return;
  map_.rows_per_cell = divide_up(rows, DifferenceMap::kMaxRows);
  map_.columns_per_cell = divide_up(columns, DifferenceMap::kMaxColumns);
  map_.rows = divide_up(rows, map_.rows_per_cell);
  map_.columns = divide_up(columns, map_.columns_per_cell);
  if (columns <= kLongestShortRow) {
    tallies_.resize(columns * std::min(map_.rows_per_cell, divide_up(kBlockElements, columns)));
  }
}

void MapBuilder::add(std::int64_t start, std::span<const std::uint8_t> marks) {
  map_.counts.resize(map_.rows * map_.columns);
  const std::int64_t band_elements = map_.rows_per_cell * columns_;
  while (!marks.empty()) {
    const std::int64_t band = start / band_elements;
    std::int64_t count = std::ssize(marks);
    if (tallies_.empty()) {
      const std::int64_t column = start % columns_;
      const std::int64_t cell = column / map_.columns_per_cell;
      count = std::min(count, std::min(columns_, (cell + 1) * map_.columns_per_cell) - column);
      std::uint16_t marked = 0;
      for (const std::uint8_t mark : marks.first(count)) marked += mark;
      map_.counts[band * map_.columns + cell] += marked;
    } else {
      if (band != band_ || additions_ == UINT16_MAX) flush();
      band_ = band;
      ++additions_;
      const std::int64_t offset = start % std::ssize(tallies_);
      count = std::min({count, std::ssize(tallies_) - offset, (band + 1) * band_elements - start});
      vectorised([tallies = &tallies_[offset], added = marks.first(count)] {
        std::transform(added.begin(), added.end(), tallies, tallies, std::plus());
      });
    }
    start += count;
    marks = marks.subspan(count);
  }
}

void MapBuilder::flush() {
  if (additions_ == 0) return;
  for (auto row = tallies_.begin(); row != tallies_.end(); row += columns_) {
    for (std::int64_t cell = 0; cell < map_.columns; ++cell) {
      const std::int64_t first = cell * map_.columns_per_cell;
      const std::int64_t end = std::min(columns_, first + map_.columns_per_cell);
      map_.counts[band_ * map_.columns + cell] += std::accumulate(row + first, row + end, 0);
    }
  }
  std::ranges::fill(tallies_, 0);
  additions_ = 0;
}

DifferenceMap MapBuilder::finish() {
  flush();
  return std::move(map_);
}

void ArgmaxTracker::add(Block block) {
  while (block.elements > 0) {
    const auto count = std::min<std::size_t>(block.elements, columns_ - column_);
    climb(a_, block.a, count);
    climb(b_, block.b, count);
    const std::size_t bytes = count * size_of(type_);
    block = {block.a + bytes, block.b + bytes, block.elements - count};
    column_ += static_cast<std::int64_t>(count);
    if (column_ < columns_) continue;
    if (a_.index != b_.index) {
      if (change.rows == 0) change = {0, row_, a_.index, b_.index};
      ++change.rows;
    }
    ++row_;
    column_ = 0;
  }
}

void ArgmaxTracker::climb(Peak& peak, const std::byte* elements, std::size_t count) const {
  const Peak local = find_peak(type_, elements, count);
  if (column_ == 0 || local.rank > peak.rank) peak = {local.rank, column_ + local.index};
}

}  // namespace repro::compare
