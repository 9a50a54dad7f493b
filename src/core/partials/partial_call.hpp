#pragma once

#include "repro/partials.hpp"
#include "src/core/backend.hpp"
#include "src/core/gemm/call.hpp"

namespace repro::core {

// The GEMM that gives one rank's partial. All is checked but the pointers.
GemmCall partial_call(const Backend& backend, const ConstMatrixView& a, const ConstMatrixView& b,
                      const ConstMatrixView& partial, const Shard& shard, const GemmOptions& options);

// Whether the scales apply to each part of the chain, and so before the ranks' sums meet.
bool has_block_scales(const GemmOptions& options);

// As it is rounded for such partials.
bool has_zero_alpha(const GemmOptions& options, DType partial);

}  // namespace repro::core
