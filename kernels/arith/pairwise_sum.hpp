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
template <class Real>
class PairwiseSum {
 public:
  REPRO_HOST_DEVICE void add(Real subtree) {
    int level = 0;
    for (std::uint64_t full = count_++; (full & 1) != 0; full >>= 1) subtree = waiting_[level++] + subtree;
    waiting_[level] = subtree;
  }

  // Starting from +0 stands for the missing terms, and makes a zero sum +0.
  [[nodiscard]] REPRO_HOST_DEVICE Real root() const {
    Real sum = 0;
    for (int level = 0; count_ >> level != 0; ++level) {
      if ((count_ >> level & 1) != 0) sum = waiting_[level] + sum;
    }
    return sum;
  }

 private:
  std::uint64_t count_ = 0;
  Real waiting_[57];  // A level is in use if its bit is set in count_. No input has more than 2^56 elements.
};

}  // namespace repro::arith
