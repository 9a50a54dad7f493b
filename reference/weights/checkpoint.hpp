// Reads quantised weights from a checkpoint's tensors in host memory. It knows nothing of packed weights.
#pragma once

#include <vector>

#include "repro/weights.hpp"

namespace repro::reference {

bool is_gguf(WeightFormat format);

// The weights in one of GGUF's blocks, and the block's bytes.
struct GgufShape {
  int weights;
  int bytes;
};
GgufShape gguf_shape(WeightFormat format);

// Its weight i is d * factors[i] * codes[i] - dmin * minimums[i].
struct GgufBlock {
  float d = 0;
  float dmin = 0;
  std::vector<int> codes;
  std::vector<int> factors;   // each 1 in a block of 32
  std::vector<int> minimums;  // empty but for Q4_K and Q5_K
};

// In these, `row` counts through one matrix after another.
std::vector<GgufBlock> gguf_blocks(const QuantisedWeights& weights, std::int64_t row);
// A row's bits, once it is decoded into f16, bf16 or f32.
std::vector<std::uint64_t> decoded_row(const QuantisedWeights& weights, std::int64_t row, DType dtype);
// What the checkpoint means by a row, to the precision of f64.
std::vector<double> true_row(const QuantisedWeights& weights, std::int64_t row);

}  // namespace repro::reference
