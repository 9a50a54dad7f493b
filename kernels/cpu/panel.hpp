// Operands as the SIMD chains read them, and what each instruction set provides.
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

struct Target {
  const char* name;
  // Turns `pairs` from bits into exponents, and fills `values`.
  void (*decode)(const Panel& panel, DType input);
  // Takes every sum through the panels' k.
  void (*advance_chains)(const Panel& a, const Panel& b, const Sums& sums, DType input,
                         Arithmetic arithmetic);
};

extern const Target kPortableTarget;
extern const Target kAvx2Target;
extern const Target kAvx512Target;

// One block by the general rule. a and b point into panels' values.
float general_block(const float* a, const float* b, float c, DType input, Arithmetic arithmetic);

}  // namespace repro::cpu
