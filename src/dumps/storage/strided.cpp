#include "src/dumps/storage/strided.hpp"

#include <algorithm>
#include <cstring>

namespace repro::dumps {
namespace {

using Axis = StridedReader::Axis;

// Calls `body` with the start of each half of the axis, while the axis has that half's size.
template <class Body>
void in_halves(Axis& axis, const Body& body) {
  const std::int64_t size = axis.size;
  axis.size = size / 2;
  body(0);
  axis.size = size - size / 2;
  body(size / 2);
  axis.size = size;
}

template <std::size_t kBytes>
void copy_in_loops(std::span<const Axis> axes, const std::byte* from, std::byte* to) {
  const auto [size, from_step, to_step] = axes.front();
  if (axes.size() == 1) {
    for (std::int64_t i = 0; i < size; ++i) std::memcpy(to + i * to_step, from + i * from_step, kBytes);
    return;
  }
  for (std::int64_t i = 0; i < size; ++i) {
    copy_in_loops<kBytes>(axes.subspan(1), from + i * from_step, to + i * to_step);
  }
}

// Halves the box until both its source and its target fit the first cache.
void copy_box(std::vector<Axis>& box, std::int64_t element_bytes, const std::byte* from, std::byte* to) {
  constexpr std::int64_t kTileElements = 2048;
  std::int64_t count = 1;
  for (const Axis& axis : box) count *= axis.size;
  if (count > kTileElements) {
    Axis& longest = *std::ranges::max_element(box, {}, &Axis::size);
    in_halves(longest, [&](std::int64_t start) {
      copy_box(box, element_bytes, from + start * longest.from_step, to + start * longest.to_step);
    });
    return;
  }
  switch (element_bytes) {
    case 1: return copy_in_loops<1>(box, from, to);
    case 2: return copy_in_loops<2>(box, from, to);
    case 4: return copy_in_loops<4>(box, from, to);
    case 8: return copy_in_loops<8>(box, from, to);
    default: return copy_in_loops<16>(box, from, to);
  }
}

}  // namespace

bool is_row_major(const compare::Shape& shape, const Strides& strides) {
  std::int64_t step = 1;
  for (std::size_t axis = strides.size(); axis-- > 0; step *= shape[axis]) {
    if (shape[axis] > 1 && strides[axis] != step) return false;
  }
  return true;
}

StridedReader::StridedReader(ByteSource& source, std::uint64_t offset, const compare::TensorInfo& tensor,
                             const Strides& strides, GatherSizes sizes)
    : source_(source),
      offset_(offset),
      element_bytes_(static_cast<std::int64_t>(size_of(tensor.type))),
      sizes_(sizes),
      total_bytes_(element_bytes_) {
  for (std::size_t axis = strides.size(); axis-- > 0;) {
    if (tensor.shape[axis] == 1) continue;
    axes_.push_back({tensor.shape[axis], strides[axis] * element_bytes_, total_bytes_});
    total_bytes_ *= tensor.shape[axis];
  }
  if (axes_.empty()) axes_.push_back({1, 0, element_bytes_});
  std::ranges::reverse(axes_);
  slab_.resize(std::min(total_bytes_, sizes_.slab_bytes));
}

std::span<std::byte> StridedReader::next_slab() {
  if (done_bytes_ == total_bytes_) return {};
  const auto index_on = [this](const Axis& axis) { return done_bytes_ / axis.to_step % axis.size; };
  std::uint64_t from = offset_;
  for (const Axis& axis : axes_) from += index_on(axis) * axis.from_step;

  // A slab is a range of one axis, with all of the axes inside it.
  const auto fits = [this](const Axis& axis) { return axis.to_step <= std::ssize(slab_); };
  std::vector<Axis> box(std::ranges::find_if(axes_, fits), axes_.end());
  Axis& outer = box.front();
  outer.size = std::min(outer.size - index_on(outer), std::ssize(slab_) / outer.to_step);
  const std::int64_t bytes = outer.size * outer.to_step;

  std::ranges::sort(box, {}, &Axis::from_step);
  gather(box, from, slab_.data());
  done_bytes_ += bytes;
  return std::span(slab_).first(bytes);
}

// The box's axes are in the order of the source, innermost first.
void StridedReader::gather(std::vector<Axis>& box, std::uint64_t from, std::byte* to) {
  // The inner axes that leave only small gaps form a run, which is one read.
  std::int64_t run_bytes = element_bytes_;
  std::size_t run_axes = 0;
  for (; run_axes < box.size() && box[run_axes].from_step <= run_bytes + sizes_.gap_bytes; ++run_axes) {
    run_bytes += (box[run_axes].size - 1) * box[run_axes].from_step;
  }
  std::vector<Axis> staged = box;
  std::int64_t staged_bytes = run_bytes;
  for (Axis& axis : std::span(staged).subspan(run_axes)) {
    axis.from_step = staged_bytes;
    if (staged_bytes <= sizes_.stage_bytes) staged_bytes *= axis.size;
  }

  if (staged_bytes > sizes_.stage_bytes) {
    Axis& outer = *std::find_if(box.rbegin(), box.rend(), [](const Axis& axis) { return axis.size > 1; });
    in_halves(outer, [&](std::int64_t start) {
      gather(box, from + start * outer.from_step, to + start * outer.to_step);
    });
    return;
  }
  if (std::ssize(stage_) < staged_bytes) stage_.resize(staged_bytes);
  stage(std::span(box).subspan(run_axes), run_bytes, from, stage_.data());
  // The innermost loop writes neighbours, unless it would be very short.
  std::ranges::sort(staged, {}, [](const Axis& axis) { return std::pair(axis.size >= 8, -axis.to_step); });
  copy_box(staged, element_bytes_, stage_.data(), to);
}

// Reads runs one behind the other, and returns their end.
std::byte* StridedReader::stage(std::span<const Axis> axes, std::int64_t run_bytes, std::uint64_t from,
                                std::byte* to) {
  if (axes.empty()) {
    source_.read(from, std::span(to, run_bytes));
    return to + run_bytes;
  }
  for (std::int64_t i = 0; i < axes.back().size; ++i) {
    to = stage(axes.first(axes.size() - 1), run_bytes, from + i * axes.back().from_step, to);
  }
  return to;
}

}  // namespace repro::dumps
