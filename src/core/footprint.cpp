#include "src/core/footprint.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

namespace repro::core {
namespace {

struct Axis {
  std::int64_t count;
  std::int64_t stride;
};

// An axis of one element has no stride to speak of.
Axis axis(std::int64_t count, std::int64_t stride) { return {count, count > 1 ? stride : 0}; }

std::array<Axis, 3> nearest_first(const ConstMatrixView& view, std::int64_t count,
                                  std::int64_t batch_stride) {
  std::array axes{axis(count, batch_stride), axis(view.cols, view.col_stride),
                  axis(view.rows, view.row_stride)};
  std::ranges::sort(axes, {}, [](const Axis& each) { return std::abs(each.stride); });
  return axes;
}

}  // namespace

void Footprint::cover(const ConstMatrixView& view, std::int64_t count, std::int64_t batch_stride) {
  if (view.rows == 0 || view.cols == 0 || count == 0) return;
  const int element_bytes = size_of(view.dtype);
  run_bytes_ = element_bytes;
  runs_ = 1;
  for (const Axis& each : nearest_first(view, count, batch_stride)) {
    begin_ += std::min<std::int64_t>(each.stride, 0) * (each.count - 1) * element_bytes;
    const std::int64_t step_bytes = std::abs(each.stride) * element_bytes;
    if (runs_ > 1 && slices_ == 1 && step_bytes > slice_bytes()) {
      slice_pitch_ = step_bytes;
      slices_ = each.count;
      continue;
    }
    // What lies within a step merges into one run.
    run_bytes_ = end() - begin_;
    runs_ = slices_ = 1;
    if (step_bytes > run_bytes_) {
      pitch_ = step_bytes;
      runs_ = each.count;
    } else {
      run_bytes_ += (each.count - 1) * step_bytes;
    }
  }
}

bool Footprint::meets(std::int64_t begin, std::int64_t end) const {
  // The first of some evenly spaced pieces that ends after `begin`.
  const auto next = [begin](std::int64_t first_end, std::int64_t pitch) {
    return begin < first_end ? 0 : (begin - first_end) / pitch + 1;
  };
  const std::int64_t slice = next(begin_ + slice_bytes(), slice_pitch_);
  if (slice >= slices_) return false;
  const std::int64_t start = begin_ + slice * slice_pitch_;
  return start + next(start + run_bytes_, pitch_) * pitch_ < end;
}

bool Footprint::shares_a_run(const Footprint& other) const {
  // Keys and values that take turns in one cache have millions of runs, but never the same phase.
  const auto period_of = [](const Footprint& each) {
    return std::gcd(each.runs_ > 1 ? each.pitch_ : 0, each.slices_ > 1 ? each.slice_pitch_ : 0);
  };
  if (const std::int64_t period = std::gcd(period_of(*this), period_of(other)); period > 0) {
    const std::int64_t phase = ((other.begin_ - begin_) % period + period) % period;
    if (phase >= run_bytes_ && phase + other.run_bytes_ <= period) return false;
  }
  const bool fewer = runs_ * slices_ <= other.runs_ * other.slices_;
  const Footprint& walked = fewer ? *this : other;
  const Footprint& tested = fewer ? other : *this;
  for (std::int64_t slice = 0; slice < walked.slices_; ++slice) {
    for (std::int64_t run = 0; run < walked.runs_; ++run) {
      const std::int64_t begin = walked.begin_ + slice * walked.slice_pitch_ + run * walked.pitch_;
      if (tested.meets(begin, begin + walked.run_bytes_)) return true;
    }
  }
  return false;
}

bool overlaps_itself(const ConstMatrixView& view) {
  if (view.rows == 0 || view.cols == 0) return false;
  const std::int64_t down = std::abs(axis(view.rows, view.row_stride).stride);
  const std::int64_t across = std::abs(axis(view.cols, view.col_stride).stride);
  if ((view.rows > 1 && down == 0) || (view.cols > 1 && across == 0)) return true;
  if (view.rows == 1 || view.cols == 1) return false;
  // The fewest steps down that go as far as some number of steps across.
  const std::int64_t common = std::gcd(down, across);
  return across / common < view.rows && down / common < view.cols;
}

bool may_overlap_each_other(const ConstMatrixView& first, std::int64_t count, std::int64_t batch_stride) {
  if (count <= 1 || first.rows == 0 || first.cols == 0) return false;
  std::int64_t span = 1;
  for (const Axis& each : nearest_first(first, count, batch_stride)) {
    if (each.count > 1 && std::abs(each.stride) < span) return true;
    span += (each.count - 1) * std::abs(each.stride);
  }
  return false;
}

}  // namespace repro::core
