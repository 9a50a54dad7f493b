// How heads travel from the caller's views into a thread's memory.
#pragma once

#include "kernels/attention/cpu/key_span.hpp"

namespace repro::cpu {

// Rows of numbers in a thread's memory, padded as the kernels want them.
template <class Real>
class PaddedRows {
 public:
  PaddedRows(int rows, int width, Pieces& memory)
      : width_(width),
        stride_(arith::round_up(width, kStripRows)),
        data_(memory.take<Real>(arith::round_up<std::size_t>(rows, 4) * stride_)) {}

  [[nodiscard]] int stride() const { return stride_; }
  [[nodiscard]] Real* operator[](std::ptrdiff_t row) const { return data_ + row * stride_; }
  [[nodiscard]] Sums<Real> from(std::ptrdiff_t row) const { return {(*this)[row], stride_}; }
  void clear(std::size_t rows) const {
    std::fill_n(data_, arith::round_up<std::size_t>(rows, 4) * stride_, 0);
  }

  // The width is rounded up to a multiple of kDepthUnit, so the padding must hold zeros.
  [[nodiscard]] Slab slab(std::ptrdiff_t first, std::size_t rows, int width) const {
    constexpr int kSize = sizeof(Real);
    return {reinterpret_cast<const char*>((*this)[first]),
            dtype_of<Real>(),
            kSize,
            std::int64_t{stride_} * kSize,
            kSize,
            static_cast<int>(rows),
            arith::round_up(width, kDepthUnit)};
  }
  [[nodiscard]] Slab slab(std::ptrdiff_t first, std::size_t rows) const { return slab(first, rows, width_); }

  // A row that sees no key may hold anything, and gets zeros.
  void load_rows(const StridedHeads<const void>& view, const RowTile& tile, Target target) const {
    const auto widen = kernels_for<LineKernels<Real>>(target).widen;
    Real* next = data_;
    for (const QueryRow& row : tile.rows) {
      widen(row_line(view, tile.sequence, row, row.sees_keys() ? width_ : 0), stride_, next);
      next += stride_;
    }
  }

  // Copies the span's keys or values, with zeros for its empty lanes.
  [[nodiscard]] Slab load_span(const AttentionProblem& problem, const StridedHeads<const void>& view,
                               const KeySpan& span, Target target) const {
    const auto widen = kernels_for<LineKernels<Real>>(target).widen;
    const Heads heads = find_heads(problem, view, width_, span);
    std::fill(data_, (*this)[span.first], 0);
    for (int lane = span.first; lane < span.end; ++lane) {
      for (int at = 0; at < heads.fetched_bytes; at += kCacheLine) {
        __builtin_prefetch(heads.starts[lane + Heads::kAhead] + at, 0, 2);
      }
      widen({heads.starts[lane], view.dtype, heads.shape.stride, width_}, stride_, (*this)[lane]);
    }
    std::fill((*this)[span.end], (*this)[span.lanes()], 0);
    return slab(0, arith::round_up(span.end, kDepthUnit));
  }

  // The same, but with no copy if the kernels can read them quickly where they lie.
  [[nodiscard]] Slab find_span(const AttentionProblem& problem, const StridedHeads<const void>& view,
                               const KeySpan& span, Target target) const {
    const int first_key = span.key(span.first);
    const bool lies_ready = span.first == 0 && span.end % kDepthUnit == 0 && width_ % kDepthUnit == 0 &&
                            view.dtype != DType::e4m3 &&
                            (view.element_stride == 1 || view.token_stride == 1) && span.is_consecutive();
    const arith::KeySlot slot = arith::find_slot(problem, span.tile.sequence, first_key);
    if (!lies_ready || slot.token + span.end > problem.key_tokens)
      return load_span(problem, view, span, target);
    const auto line = head_line(view, slot.batch, slot.token, span.tile.key_head, width_);
    const int size = size_of(view.dtype);
    return {static_cast<const char*>(line.data),
            view.dtype,
            size,
            view.token_stride * size,
            line.stride,
            span.end,
            width_};
  }

 private:
  int width_;
  int stride_;
  Real* data_;
};

}  // namespace repro::cpu
