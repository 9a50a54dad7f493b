// The bytes that a matrix occupies, for finding overlaps.
#pragma once

#include <cstddef>
#include <cstdint>

#include "repro/view.hpp"

namespace repro::core {

// Runs of bytes, evenly spaced in each of some evenly spaced slices. Column ranges of one buffer are told
// apart; elements that interleave within a row or column count as overlapping.
class Footprint {
 public:
  // The view must have passed validation's limits.
  explicit Footprint(const ConstMatrixView& view, std::int64_t count = 1, std::int64_t batch_stride = 0)
      : begin_(reinterpret_cast<std::intptr_t>(view.data)) {
    // A short sum has time for no more than this.
    if (view.rows == 1 && view.col_stride == 1 && count == 1) {
      *this = Footprint(view.data, view.cols * size_of(view.dtype));
    } else {
      cover(view, count, batch_stride);
    }
  }
  Footprint(const void* data, std::size_t bytes)
      : begin_(reinterpret_cast<std::intptr_t>(data)),
        run_bytes_(static_cast<std::int64_t>(bytes)),
        runs_(bytes > 0 ? 1 : 0) {}

  [[nodiscard]] bool overlaps(const Footprint& other) const {
    return runs_ > 0 && other.runs_ > 0 && end() > other.begin_ && other.end() > begin_ &&
           shares_a_run(other);
  }

 private:
  void cover(const ConstMatrixView& view, std::int64_t count, std::int64_t batch_stride);
  [[nodiscard]] bool shares_a_run(const Footprint& other) const;
  [[nodiscard]] std::int64_t slice_bytes() const { return (runs_ - 1) * pitch_ + run_bytes_; }
  [[nodiscard]] std::int64_t end() const { return begin_ + (slices_ - 1) * slice_pitch_ + slice_bytes(); }
  [[nodiscard]] bool meets(std::int64_t begin, std::int64_t end) const;

  std::int64_t begin_ = 0;
  std::int64_t run_bytes_ = 0;
  std::int64_t pitch_ = 1;
  std::int64_t runs_ = 0;
  std::int64_t slice_pitch_ = 1;
  std::int64_t slices_ = 1;
};

// Whether two of the view's elements share an address.
bool overlaps_itself(const ConstMatrixView& view);

// False if the matrices of a batch lie apart as those of any slice of a dense array do.
bool may_overlap_each_other(const ConstMatrixView& first, std::int64_t count, std::int64_t batch_stride);

}  // namespace repro::core
