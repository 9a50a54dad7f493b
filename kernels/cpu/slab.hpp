// The pieces of a GEMM that the driver hands to a target's kernels.
#pragma once

#include <cstdint>

#include "kernels/arith/tensor_core_block.hpp"

namespace repro::cpu {

inline constexpr int kCacheLine = 64;

// Packed rows and rows of sums are padded to a multiple of this, the widest tile of any target.
inline constexpr int kStripRows = 32;
// A packed depth is a multiple of this.
inline constexpr int kDepthUnit = 16;

// A tile's rows of a then stay in L1, and kIeeeBlockBytes of b in L2.
inline constexpr int kIeeeDepth = 256;
inline constexpr int kIeeeBlockBytes = 256 << 10;
// Packed rows of a lie this far apart, so that they fall into different sets of L1.
inline constexpr int kIeeePitch = kIeeeDepth + kDepthUnit;

// With so few rows of a, b is read where it lies, and in long runs.
inline constexpr int kThinRows = 4;
inline constexpr int kThinDepth = 4096;

// Some rows of an operand, over a range of k. Strides count bytes.
struct Slab {
  const char* data;
  DType dtype;
  int element_bytes;
  std::int64_t row_stride;
  std::int64_t k_stride;
  int rows;
  int depth;
};

// `count` elements. The stride counts bytes.
template <class Void>
struct Line {
  Void* data;
  DType dtype;
  std::int64_t stride;
  int count;
};

// A row of sums for each row of a's slab, `stride` apart.
template <class Real>
struct Sums {
  Real* data;
  int stride;
};

// One block by the general rule. a and b point into strips.
float general_block(const float* a, const float* b, float c, const arith::TensorCore& core);

}  // namespace repro::cpu
