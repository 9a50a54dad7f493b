#include "src/compare/slice.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include "src/compare/describe.hpp"

namespace repro::compare {
namespace {

struct AxisRange {
  std::int64_t begin;
  std::int64_t end;
  std::int64_t size;  // of the whole axis
};

// One for each axis of the slice. As in NumPy, a range's ends are clipped, but an index must exist.
std::vector<AxisRange> resolve(const Shape& shape, const Slice& slice) {
  if (slice.size() > shape.size()) {
    throw std::runtime_error(fmt::format("the shape [{}] has too few axes", fmt::join(shape, ", ")));
  }
  std::vector<AxisRange> ranges;
  for (std::size_t axis = 0; axis < slice.size(); ++axis) {
    const std::int64_t size = shape[axis];
    const auto from_start = [size](std::int64_t index) { return index < 0 ? index + size : index; };
    const auto clipped = [size](std::int64_t index) { return std::clamp<std::int64_t>(index, 0, size); };
    const std::int64_t begin = from_start(slice[axis].begin.value_or(0));
    const AxisRange range{clipped(begin),
                          slice[axis].is_index ? clipped(begin) + (begin >= 0 && begin < size ? 1 : 0)
                                               : clipped(from_start(slice[axis].end.value_or(size))),
                          size};
    // Two empty slices would be called identical, with nothing compared.
    if (range.begin >= range.end && (size > 0 || slice[axis].is_index)) {
      throw std::runtime_error(
          fmt::format("it selects nothing on axis {} of the shape [{}]", axis, fmt::join(shape, ", ")));
    }
    ranges.push_back(range);
  }
  return ranges;
}

// The slice is a series of runs of bytes: one for each choice of indices on all its axes but the last.
class SlicedStream final : public ElementStream {
 public:
  SlicedStream(std::unique_ptr<ElementStream> whole, const TensorInfo& info, std::vector<AxisRange> ranges)
      : whole_(std::move(whole)), ranges_(std::move(ranges)), step_bytes_(std::int64_t(size_of(info.type))) {
    for (std::size_t axis = ranges_.size(); axis < info.shape.size(); ++axis) step_bytes_ *= info.shape[axis];
    for (const AxisRange& range : ranges_) indices_.push_back(range.begin);
    place_run();
  }

  std::span<const std::byte> next() override {
    while (finished_ || run_begin_ >= piece_begin_ + std::ssize(piece_)) {
      piece_begin_ += std::ssize(piece_);
      piece_ = whole_->next();
      if (piece_.empty()) return {};
    }
    const std::int64_t end = std::min(run_end_, piece_begin_ + std::ssize(piece_));
    const auto part = piece_.subspan(run_begin_ - piece_begin_, end - run_begin_);
    run_begin_ = end;
    if (end == run_end_) advance();
    return part;
  }

 private:
  void place_run() {
    std::int64_t steps = 0;
    for (std::size_t axis = 0; axis < ranges_.size(); ++axis)
      steps = steps * ranges_[axis].size + indices_[axis];
    run_begin_ = steps * step_bytes_;
    run_end_ = run_begin_ + (ranges_.back().end - ranges_.back().begin) * step_bytes_;
  }

  void advance() {
    for (std::size_t axis = ranges_.size() - 1; axis-- > 0;) {
      if (++indices_[axis] < ranges_[axis].end) {
        place_run();
        return;
      }
      indices_[axis] = ranges_[axis].begin;
    }
    finished_ = true;
  }

  std::unique_ptr<ElementStream> whole_;
  std::vector<AxisRange> ranges_;
  std::int64_t step_bytes_;  // along the slice's last axis
  std::vector<std::int64_t> indices_;
  std::span<const std::byte> piece_;
  std::int64_t piece_begin_ = 0;
  std::int64_t run_begin_ = 0;
  std::int64_t run_end_ = 0;
  bool finished_ = false;
};

}  // namespace

Slice parse_slice(std::string_view text) {
  std::string_view rest = text;
  const auto accept = [&rest](char symbol) {
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(' ')));
    const bool found = rest.starts_with(symbol);
    if (found) rest.remove_prefix(1);
    return found;
  };
  const auto number = [&]() -> std::optional<std::int64_t> {
    accept('+');
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    if (error != std::errc()) return std::nullopt;
    rest.remove_prefix(end - rest.data());
    return value;
  };

  Slice slice;
  const bool bracketed = accept('[');
  bool valid = true;
  do {
    AxisSlice& axis = slice.emplace_back(AxisSlice{.begin = number()});
    axis.is_index = !accept(':');
    if (!axis.is_index) axis.end = number();
    valid = valid && (axis.begin || !axis.is_index);
  } while (accept(','));
  if (!valid || accept(']') != bracketed || !rest.empty()) {
    throw std::runtime_error(fmt::format(
        "\"{}\" is not a slice: give an index or a range for each leading axis, as in 5, 0:4 or :,-1",
        printable(text)));
  }
  return slice;
}

Shape sliced_shape(const Shape& shape, const Slice& slice) {
  const std::vector<AxisRange> ranges = resolve(shape, slice);
  Shape sliced;
  for (std::size_t axis = 0; axis < slice.size(); ++axis) {
    if (!slice[axis].is_index) sliced.push_back(ranges[axis].end - ranges[axis].begin);
  }
  sliced.insert(sliced.end(), shape.begin() + std::ssize(slice), shape.end());
  return sliced;
}

std::unique_ptr<ElementStream> slice_stream(std::unique_ptr<ElementStream> whole, const TensorInfo& info,
                                            const Slice& slice) {
  std::vector<AxisRange> ranges = resolve(info.shape, slice);
  // Whole axes at the end would only cut the runs shorter.
  while (!ranges.empty() && ranges.back().end - ranges.back().begin == ranges.back().size) ranges.pop_back();
  if (ranges.empty() || std::ranges::count(info.shape, 0) > 0) return whole;
  return std::make_unique<SlicedStream>(std::move(whole), info, std::move(ranges));
}

}  // namespace repro::compare
