// Screens the GPU's results against CUDA's own f64 functions, which share nothing with the library.
#pragma once

#include <cstdint>

#include "repro/elementwise.hpp"

namespace repro::tests {

inline constexpr int kBlockInputs = 1 << 14;
inline constexpr int kAllBlocks = 1 << 18;

// What one result adds to its block's checksum. No single change leaves that as it was.
REPRO_HOST_DEVICE std::uint64_t checksum_term(std::uint32_t input, std::uint32_t result) {
  return std::uint64_t{2 * input + 1} * result;
}

// In device memory. It starts as zeros.
struct Findings {
  static constexpr unsigned kCapacity = 1 << 20;

  struct Result {
    std::uint32_t input;
    std::uint32_t bits;
  };

  std::uint64_t checksums[kAllBlocks];
  // Those that differ from CUDA's result, or are too near a midpoint for it to tell. It counts past the
  // capacity.
  unsigned long long suspect_count;
  Result suspects[kCapacity];
};

// These take the blocks from `first_block` on, whose inputs are the f32 with those bits.
void fill_inputs(void* inputs, int first_block, int blocks);
void screen(Unary function, const void* results, DType dtype, int first_block, int blocks,
            Findings* findings);

}  // namespace repro::tests
