// What each instruction set provides.
#pragma once

#include "kernels/cpu/panel.hpp"
#include "kernels/reduce_problem.hpp"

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

// About 45 good bits, or 90. f64 inputs always get 90.
enum class Precision : std::uint8_t { one_word, two_words };

struct Target {
  const char* name;
  // Turns `pairs` from bits into exponents, and fills `values`.
  void (*decode)(const Panel& panel, DType input);
  // Takes every sum through the panels' k.
  void (*advance_chains)(const Panel& a, const Panel& b, const Sums& sums, DType input,
                         Arithmetic arithmetic);
  // The root of the ordered tree, widened.
  double (*add_pairwise)(const Run& run);
  arith::Enclosure (*estimate)(const Run& run, Precision precision);
};

extern const Target kPortableTarget;
extern const Target kAvx2Target;
extern const Target kAvx512Target;

}  // namespace repro::cpu
