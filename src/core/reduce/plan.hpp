// Chooses how a GPU runs a reduction. It needs no GPU itself.
#pragma once

#include "kernels/reduce/cuda/plan.hpp"

namespace repro::core {

// A plan may use the first, or 1% of its input if that is more, but never more than the second, which leaves
// room in 4 MiB for alignment.
inline constexpr std::size_t kOneWaveScratchBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxReduceScratchBytes = (std::size_t{4} << 20) - 256;

// Fits in any scratch: with too little, fewer blocks share a row.
cuda::ReducePlan plan_reduction(const ReduceProblem& problem, int sms, std::size_t scratch_bytes);

// The blocks that are worth giving to each row, when all rows are summed in integers.
int integer_blocks_per_row(const ReduceProblem& problem, int sms);

}  // namespace repro::core
