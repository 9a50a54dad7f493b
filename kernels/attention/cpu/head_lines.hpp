#pragma once

#include "kernels/attention/problem.hpp"
#include "kernels/cpu/slab.hpp"

namespace repro::cpu {

// The first `width` elements of one head of one token.
template <class Void>
Line<Void> head_line(const StridedHeads<Void>& view, std::int64_t batch, std::int64_t token, int head,
                     int width) {
  const int size = size_of(view.dtype);
  return {moved_by(view.data, view.index(batch, token, head) * size), view.dtype, view.element_stride * size,
          width};
}

}  // namespace repro::cpu
