// Operands as the SIMD chains read them.
#pragma once

#include <cstdint>

#include "repro/dtype.hpp"
#include "repro/options.hpp"

namespace repro::cpu {

// A panel holds a multiple of this many rows, as strips. It is the widest tile of any target.
inline constexpr int kStripRows = 32;

// Some rows over `depth` k, a multiple of 16. Rows are innermost, so that they fill a vector's lanes.
struct Panel {
  float* values;         // [strip][k][row]
  std::uint32_t* pairs;  // [strip][k / 2][row]: the bits of two neighbours in k, then their exponents
  int rows;
  int depth;
};

// A row of sums for each row of a's panel, `stride` apart.
struct Sums {
  float* data;
  int stride;
};

// One block by the general rule. a and b point into panels' values.
float general_block(const float* a, const float* b, float c, DType input, Arithmetic arithmetic);

}  // namespace repro::cpu
