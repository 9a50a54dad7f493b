// Activations as the products with GGUF's blocks keep them in scratch.
#pragma once

#include "kernels/weights/blocks.hpp"

namespace repro::cuda {

// One row's share of a part.
struct alignas(16) ActivationPart {
  std::uint32_t codes[weights::kPartDepth / 4];
  // Blocks of 32 have a unit each. A block of 256 has its sub-blocks' sums of codes, as 16-bit integers, and
  // then its one unit.
  std::uint32_t tail[8];
  // So that the rows that a warp reads together lie in different banks of shared memory.
  std::uint32_t padding[4];
};

constexpr std::size_t activation_row_bytes(std::int64_t k) {
  return arith::ceil_div<std::int64_t>(k, weights::kPartDepth) * sizeof(ActivationPart);
}

}  // namespace repro::cuda
