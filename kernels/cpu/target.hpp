// What each instruction set provides.
#pragma once

#include "kernels/cpu/exact_kernels.hpp"
#include "kernels/cpu/slab.hpp"
#include "kernels/reduce_problem.hpp"
#include "repro/rows.hpp"

namespace repro::cpu {

inline constexpr int kMaxRunLength = 4096;

// From 1 to kMaxRunLength contiguous terms.
struct Run {
  const void* x;
  const void* y;
  int length;
  DType input;
  Terms terms;
  bool streams;  // from memory, and more runs follow it there
};

// About 45 good bits, 65 or 90. f64 inputs have no `one_word`. Only `two_words` can tell that nothing was
// lost.
enum class Precision : std::uint8_t { one_word, anchored, two_words };

// Shorter sums gain little from an anchor, and are often ties, which it cannot decide.
inline constexpr int kLeastAnchoredLength = 256;

// The ieee arithmetic, in f32 or f64. Rows of `sums` are padded to a multiple of kStripRows.
template <class Real>
struct IeeeKernels {
  // Takes every sum through the slabs' k. They are at most kIeeeDepth deep, or kThinDepth if a is thin.
  void (*advance)(const Slab& a, const Slab& b, const Sums<Real>& sums, Real* panels);
  // sum = fma(factor, element, sum)
  void (*add_multiple)(Real factor, const Line<const void>& line, Real* sums);
  // Rounds to nearest even, and gives a NaN the contract's bits.
  void (*store)(const Real* sums, const Line<void>& line);
};

// Steps on `count` values, in place. The arrays are padded to a multiple of kStripRows.
template <class Real>
struct RowKernels {
  // Fills them up to `end`, with zeros after the line. For f64, the line must be f64.
  void (*widen)(const Line<const void>& line, int end, Real* values);
  // NaN if any is. There is at least one.
  Real (*greatest)(const Real* values, int count);
  // (value - shift) * factor
  void (*rescale)(Real* values, int count, Real shift, Real factor);
  // exp(value - shift)
  void (*exp)(Real* values, int count, Real shift);
  void (*add)(Real* values, int count, const Real* terms);
  void (*multiply)(Real* values, int count, const Real* factors);
  void (*activate)(Real* values, int count, Activation function);
};

struct Target {
  const char* name;
  IeeeKernels<float> f32;
  IeeeKernels<double> f64;
  // Takes every sum through the slabs' k, by a tensor core's blocks.
  void (*replay)(const Slab& a, const Slab& b, const Sums<float>& sums, float* panels,
                 const arith::TensorCore& core);
  // The root of the ordered tree, widened.
  double (*add_pairwise)(const Run& run);
  arith::Enclosure (*estimate)(const Run& run, Precision precision);
  ExactKernels exact;
  RowKernels<float> f32_rows;
  RowKernels<double> f64_rows;

  template <class Real>
  [[nodiscard]] const IeeeKernels<Real>& ieee() const {
    if constexpr (sizeof(Real) == 8) {
      return f64;
    } else {
      return f32;
    }
  }
};

extern const Target kPortableTarget;
extern const Target kAvx2Target;
extern const Target kAvx512Target;

}  // namespace repro::cpu
