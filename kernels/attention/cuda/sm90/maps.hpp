#pragma once

#include <cuda.h>

#include "kernels/attention/cuda/params.hpp"

namespace repro::cuda {

// Lets TMA load 64 columns of one head, for some tokens.
struct HeadsMap {
  CUtensorMap map;
  bool exists;
};

// Its coordinates are the column, token, head and entry of the batch. It does not exist for pages, e4m3, or
// strides that TMA cannot take.
HeadsMap map_keys(const AttentionProblem& problem, const StridedHeads<const void>& view, int width,
                  int tokens);
HeadsMap map_queries(const AttentionProblem& problem, const StridedHeads<const void>& view, int width,
                     int tokens);

}  // namespace repro::cuda
