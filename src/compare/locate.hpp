// Where differences lie: in which rows, in which cells of the map, and whether they move a row's argmax.
// Each of these takes a tensor's blocks in order.
#pragma once

#include "src/compare/block_scan.hpp"

namespace repro::compare {

// Adds to `differing_rows` and `row_ranges`. Blocks with no mark may be left out.
class RowTracker {
 public:
  explicit RowTracker(Difference& result) : result_(result) {}
  void add(std::int64_t start, std::span<const std::uint8_t> marks, std::int64_t marked);

 private:
  void add_rows(std::int64_t first, std::int64_t last);

  Difference& result_;
  std::int64_t next_row_ = 0;  // those before it are settled
};

// Blocks with no mark may be left out.
class MapBuilder {
 public:
  MapBuilder(std::int64_t rows, std::int64_t columns);
  void add(std::int64_t start, std::span<const std::uint8_t> marks);
  DifferenceMap finish();

 private:
  void flush();

  std::int64_t columns_;
  DifferenceMap map_;
  // Short rows would give each cell too few marks at a time to vectorise. Theirs are added to tallies that
  // span some whole rows, and moved to the map's row `band_` before they can overflow.
  std::vector<std::uint16_t> tallies_;
  std::int64_t band_ = 0;
  std::uint16_t additions_ = 0;
};

class ArgmaxTracker {
 public:
  ArgmaxTracker(ElementType type, std::int64_t columns) : type_(type), columns_(columns) {}
  void add(Block block);

  ArgmaxChange change;

 private:
  void climb(Peak& peak, const std::byte* elements, std::size_t count) const;

  ElementType type_;
  std::int64_t columns_;
  std::int64_t row_ = 0;
  std::int64_t column_ = 0;
  Peak a_{};
  Peak b_{};
};

}  // namespace repro::compare
