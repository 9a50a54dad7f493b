// The tree of ordered reductions: neighbours, then neighbouring pairs, and so on.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/arith/host_device.hpp"
#include "repro/dtype.hpp"

namespace repro::arith {

constexpr DType tree_dtype(DType input) { return input == DType::f64 ? DType::f64 : DType::f32; }

template <DType kInput>
using TreeType = std::conditional_t<kInput == DType::f64, double, float>;

// Takes subtrees of one power-of-two size, in order. Only the last may be incomplete.
//
// A sum waits at each level whose bit is set in the count so far. The caller keeps that count, so that a GPU
// thread that adds nothing here touches no memory.
template <class Real, int kLevels = 57>  // No input has more than 2^56 elements.
class PairwiseSum {
 public:
  REPRO_HOST_DEVICE void add(std::uint64_t index, Real subtree) {
    int level = 0;
    for (; (index & 1) != 0; index >>= 1) subtree = waiting_[level++] + subtree;
    waiting_[level] = subtree;
  }

  // Starting from +0 stands for the missing terms, and makes a zero sum +0.
  [[nodiscard]] REPRO_HOST_DEVICE Real root(std::uint64_t count) const {
    Real sum = 0;
    for (int level = 0; count != 0; ++level, count >>= 1) {
      if ((count & 1) != 0) sum = waiting_[level] + sum;
    }
    return sum;
  }

 private:
  Real waiting_[kLevels];
};

}  // namespace repro::arith
