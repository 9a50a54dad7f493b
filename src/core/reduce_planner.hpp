// Chooses how a GPU runs a reduction. It needs no GPU itself.
#pragma once

#include "kernels/cuda/reduce_plan.hpp"

namespace repro::core {

// No plan uses more, nor more than 1% of its input. This leaves room in 4 MiB for alignment.
inline constexpr std::size_t kMaxReduceScratchBytes = (std::size_t{4} << 20) - 256;

// Fits in any scratch: with too little, fewer blocks share a row.
cuda::ReducePlan plan_reduction(const ReduceProblem& problem, int sms, std::size_t scratch_bytes);

// The blocks that are worth giving to each row, when all rows are summed in integers.
int integer_blocks_per_row(const ReduceProblem& problem, int sms);

}  // namespace repro::core
