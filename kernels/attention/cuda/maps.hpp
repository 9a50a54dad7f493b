// What lets TMA load heads into the tiles of lines.cuh, a chunk of some lines at a time.
#pragma once

#include <cuda.h>

#include "kernels/attention/cuda/params.hpp"

namespace repro::cuda {

// Its coordinates are the column, head, token and entry of the batch.
struct HeadsMap {
  [[nodiscard]] REPRO_HOST_DEVICE bool exists() const { return tokens > 0; }

  CUtensorMap map;
  int tokens;  // in a box
};

// A box has one head of up to `most_tokens` keys, within a page. There is no map for e4m3, for pages that
// would break up the swizzle's groups of eight, or for strides that TMA cannot take.
HeadsMap map_keys(const AttentionProblem& problem, const StridedHeads<const void>& view, int width,
                  int most_tokens);
HeadsMap map_queries(const AttentionProblem& problem, const StridedHeads<const void>& view, int width,
                     int tokens, int heads = 1);

}  // namespace repro::cuda
