#include "src/core/footprint.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace repro::core {
namespace {

struct Axis {
  std::int64_t count;
  std::int64_t stride;
};

// An axis of one element has no stride to speak of.
Axis axis(std::int64_t count, std::int64_t stride) { return {count, count > 1 ? stride : 0}; }

}  // namespace

Footprint::Footprint(const ConstMatrixView& view) : begin_(reinterpret_cast<std::intptr_t>(view.data)) {
  if (view.rows == 0 || view.cols == 0) return;
  if (view.rows == 1 && view.col_stride == 1) {
    // The same as below, in the time that a short sum can spare.
    *this = Footprint(view.data, view.cols * size_of(view.dtype));
    return;
  }
  Axis near = axis(view.cols, view.col_stride);
  Axis far = axis(view.rows, view.row_stride);
  const int element_bytes = size_of(view.dtype);
  for (Axis* each : {&near, &far}) {
    begin_ += std::min<std::int64_t>(each->stride, 0) * (each->count - 1) * element_bytes;
    each->stride = std::abs(each->stride) * element_bytes;
  }
  if (near.stride > far.stride) std::swap(near, far);
  run_bytes_ = (near.count - 1) * near.stride + element_bytes;
  if (far.stride > run_bytes_) {
    pitch_ = far.stride;
    runs_ = far.count;
  } else {
    run_bytes_ += (far.count - 1) * far.stride;
    runs_ = 1;
  }
}

Footprint::Footprint(const void* data, std::size_t bytes)
    : begin_(reinterpret_cast<std::intptr_t>(data)),
      run_bytes_(static_cast<std::int64_t>(bytes)),
      runs_(bytes > 0 ? 1 : 0) {}

bool Footprint::meets(std::int64_t begin, std::int64_t end) const {
  const std::int64_t past_first_run = begin - (begin_ + run_bytes_);
  const std::int64_t next_run = past_first_run < 0 ? 0 : past_first_run / pitch_ + 1;
  return next_run < runs_ && begin_ + next_run * pitch_ < end;
}

bool Footprint::overlaps(const Footprint& other) const {
  if (runs_ == 0 || other.runs_ == 0 || end() <= other.begin_ || other.end() <= begin_) return false;
  const bool fewer = runs_ <= other.runs_;
  const Footprint& walked = fewer ? *this : other;
  const Footprint& tested = fewer ? other : *this;
  for (std::int64_t run = 0; run < walked.runs_; ++run) {
    const std::int64_t begin = walked.begin_ + run * walked.pitch_;
    if (tested.meets(begin, begin + walked.run_bytes_)) return true;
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

bool touches(const GemmProblem& problem, const Footprint& bytes) {
  const Output& out = problem.out;
  const Operand& a = problem.a;
  const Operand& b = problem.b;
  const std::initializer_list<ConstMatrixView> views = {
      {a.data, problem.input, out.rows, problem.k, a.row_stride, a.k_stride},
      {b.data, problem.input, out.cols, problem.k, b.row_stride, b.k_stride},
      {out.c.data, out.c.dtype, out.rows, out.cols, out.c.row_stride, out.c.col_stride},
      {out.bias.data, out.bias.dtype, out.epilogue.has_bias ? 1 : 0, out.cols, 0, out.bias.col_stride}};
  return std::ranges::any_of(views,
                             [&](const ConstMatrixView& view) { return Footprint(view).overlaps(bytes); });
}

}  // namespace repro::core
