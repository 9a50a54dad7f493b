// The SIMD kernels of GGUF's products, and the pieces that their driver hands to them.
#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/weights/blocks.hpp"

namespace repro::cpu {

// The rows of a that share the cost of unpacking a weight.
inline constexpr int kBlockTileRows = 48;
// A kernel takes two strips of weights through K together.
inline constexpr int kBandCols = 2 * weights::kTileRows;

// 32 quantised activations of one row.
struct ActivationCodes {
  std::int8_t codes[weights::kSubBlock];
  // Weights are multiplied without their sign. An integer dot product starts from what makes up for that: the
  // first of these, or for Q6_K one for each half.
  std::int32_t starts[2];
  float sum;  // of the codes
  float unit;
};

// Some rows of a by some rows of weights, over one run.
struct BlockRun {
  const ActivationCodes* activations;  // those of each row for the first 32 k, then for the next
  int rows;                            // at most kBlockTileRows
  const std::byte* tiles;              // the run's first, in the first strip
  std::int64_t strip_bytes;
  int cols;
  int depth;
  float* sums;  // a row for each of a, padded to a multiple of kBandCols
  int sums_stride;
};

struct FormatKernels {
  // `depth` is a whole number of blocks. Each 32 values go `stride` further than the last.
  void (*quantise)(const float* values, int depth, ActivationCodes* out, int stride);
  // Adds the run's parts to the sums, in order.
  void (*add_parts)(const BlockRun& run);
};

struct BlockKernels {
  FormatKernels (*of_format)(WeightFormat format);
};

// For a CPU with AVX-512 VNNI, or with Arm's sdot. No target promises those.
const BlockKernels& kernels_with_byte_dots();

}  // namespace repro::cpu
