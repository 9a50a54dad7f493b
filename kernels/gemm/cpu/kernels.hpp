// The SIMD kernels of a GEMM, and the pieces that its driver hands to them.
#pragma once

#include "kernels/arith/tensor_core_block.hpp"
#include "kernels/cpu/slab.hpp"
#include "kernels/gemm/problem.hpp"

namespace repro::cpu {

// A tile's rows of a then stay in L1, and kIeeeBlockBytes of b in L2.
inline constexpr int kIeeeDepth = 256;
inline constexpr int kIeeeBlockBytes = 256 << 10;
// Packed rows of a lie this far apart, so that they fall into different sets of L1.
inline constexpr int kIeeePitch = kIeeeDepth + kDepthUnit;

// With so few rows of a, b is read where it lies, and in long runs.
inline constexpr int kThinRows = 4;
inline constexpr int kThinDepth = 4096;
// A thin replay packs this many elements of b at a time. Its panels also hold two floats for each of a's.
inline constexpr int kThinPiece = 4096;
inline constexpr int kThinReplayPanels = kThinPiece + 2 * kThinRows * kThinDepth;

// The first `rows` rows, from `k` on.
inline Slab slab_of(const Operand& operand, int rows, std::int64_t k, int depth) {
  const int size = size_of(operand.dtype);
  return {static_cast<const char*>(operand.data) + k * operand.k_stride * size,
          operand.dtype,
          size,
          operand.row_stride * size,
          operand.k_stride * size,
          rows,
          depth};
}

// The type of the lines that exact kernels lay out. f32 holds every type but f64.
inline DType laid_out_type(const Operand& operand) {
  return operand.dtype == DType::f64 ? DType::f64 : DType::f32;
}

inline bool lies_ready(const Operand& operand) {
  return operand.dtype == laid_out_type(operand) && operand.k_stride == 1;
}

// A row of sums for each row of a's slab, `stride` apart.
template <class Real>
struct Sums {
  Real* data;
  int stride;
};

// One block by the general rule. a and b point into strips.
float general_block(const float* a, const float* b, float c, const arith::TensorCore& core);

// Each takes every sum through the slabs' k. Rows of `sums` are padded to a multiple of kStripRows.
struct ChainKernels {
  // By the ieee arithmetic. The slabs are at most kIeeeDepth deep, or kThinDepth if a is thin.
  void (*f32)(const Slab& a, const Slab& b, const Sums<float>& sums, float* panels);
  void (*f64)(const Slab& a, const Slab& b, const Sums<double>& sums, double* panels);
  // The same for operands that are in the cache already, so that nothing is fetched ahead.
  void (*cached_f32)(const Slab& a, const Slab& b, const Sums<float>& sums, float* panels);
  void (*cached_f64)(const Slab& a, const Slab& b, const Sums<double>& sums, double* panels);
  // By a tensor core's blocks.
  void (*replay)(const Slab& a, const Slab& b, const Sums<float>& sums, float* panels,
                 const arith::TensorCore& core);
  // The same for at most kThinRows rows of a, and slabs up to kThinDepth deep.
  void (*thin_replay)(const Slab& a, const Slab& b, const Sums<float>& sums, float* panels,
                      const arith::TensorCore& core);
};

}  // namespace repro::cpu
