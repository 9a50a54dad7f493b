// The keys that a tile takes at once.
#pragma once

#include "kernels/attention/cpu/kernels.hpp"
#include "kernels/attention/cpu/query_rows.hpp"

namespace repro::cpu {

// Up to kSpanKeys positions of a tile's list, one to a lane.
struct KeySpan {
  [[nodiscard]] int key(int lane) const { return tile.list[start + lane]; }
  [[nodiscard]] int lanes() const { return arith::round_up(end, kStripRows); }
  [[nodiscard]] bool is_consecutive() const { return key(end - 1) - key(first) == end - 1 - first; }
  [[nodiscard]] std::span<QueryRow> rows() const { return tile.rows_seeing(start + first, start + end); }

  const RowTile& tile;
  int start;  // lane 0's position
  int first;  // the lanes before this one are empty
  int end;
};

// Fills the span's own lanes, and those ahead.
inline Heads find_heads(const AttentionProblem& problem, const StridedHeads<const void>& view, int width,
                        const KeySpan& span) {
  const int size = size_of(view.dtype);
  Heads heads;
  heads.shape = {nullptr, view.dtype, view.element_stride * size, width};
  heads.fetched_bytes = view.element_stride == 1 ? std::min(width, Heads::kMostFetched) * size : 0;
  heads.count = span.end;
  const int last = std::max(span.tile.end - span.start, span.end) - 1;
  for (int lane = span.first; lane < span.end + Heads::kAhead; ++lane) {
    const arith::KeySlot slot = arith::find_slot(problem, span.tile.sequence, span.key(std::min(lane, last)));
    heads.starts[lane] =
        static_cast<const char*>(view.data) + view.index(slot.batch, slot.token, span.tile.key_head) * size;
  }
  return heads;
}

// Calls `visit` for each step that the tile sees within a range of places.
inline void for_each_step(const RowTile& tile, int step, int first_place, int end_place, const auto& visit) {
  const int offset = tile.sequence.first_place;
  end_place = std::min(end_place, tile.end + offset);
  for (int place = std::max(first_place, tile.first + offset); place < end_place;) {
    // Tensor-core blocks start at multiples of their length.
    const int start = place / kDepthUnit * kDepthUnit;
    const int end = std::min((place / step + 1) * step, end_place);
    visit(KeySpan{tile, start - offset, place - start, end - start});
    place = end;
  }
}

}  // namespace repro::cpu
