// The SIMD kernels of sums, and the runs of terms that they take.
#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/reduce/problem.hpp"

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

inline constexpr int kLeastBandRows = 16;
inline constexpr int kMaxBandRows = 1024;

// A run for each of some rows that lie side by side. `first` is the first row's, but its terms are not
// contiguous. Strides count elements.
struct Band {
  Run first;
  int rows;
  std::int64_t x_stride;
  std::int64_t y_stride;
};

// About 45 good bits, 65 or 90. f64 inputs have no `one_word`. Only `two_words` can tell that nothing was
// lost.
enum class Precision : std::uint8_t { one_word, anchored, two_words };

// Shorter sums gain little from an anchor, and are often ties, which it cannot decide.
inline constexpr int kLeastAnchoredLength = 256;

struct SumKernels {
  // The root of the ordered tree, widened.
  double (*add_pairwise)(const Run& run);
  arith::Enclosure (*estimate)(const Run& run, Precision precision);
  // Writes an enclosure for each row.
  void (*estimate_band)(const Band& band, Precision precision, arith::Enclosure* sums);
  // Returns how many terms it added. It stops early near a term that is not finite, or if too few are left to
  // gain.
  int (*add_exactly)(const Run& run, ExactSum& sum);
};

}  // namespace repro::cpu
