// What both devices do for prefix sums, variances and vector norms.
#pragma once

#include "kernels/arith/row_rules.hpp"
#include "kernels/rows/problem.hpp"

namespace repro {

// The tree's sum of a prefix takes, at each level where it ends in the upper half, the lower half's sum. This
// does so for values that are kCount, a power of two.
template <int kCount, class Real>
REPRO_HOST_DEVICE void add_prefixes(Real* values) {
  if constexpr (kCount > 1) {
    constexpr int kHalf = kCount / 2;
    add_prefixes<kHalf>(values);
    add_prefixes<kHalf>(values + kHalf);
    for (int i = kHalf; i < kCount; ++i) values[i] += values[kHalf - 1];
  }
}

// The lower halves that wait above subtrees of one size, which come in order.
template <class Real>
class LowerHalves {
 public:
  // Visits those of subtree `index`, from the lowest level up, and then takes in that subtree's sum.
  template <class Visit>
  REPRO_HOST_DEVICE void pass(std::uint64_t index, Real sum, const Visit& visit) {
    int level = 0;
    for (std::uint64_t bits = index; bits != 0; bits >>= 1, ++level) {
      if ((bits & 1) != 0) visit(waiting_[level]);
    }
    for (level = 0; (index & 1) != 0; index >>= 1) sum += waiting_[level++];
    waiting_[level] = sum;
  }

 private:
  Real waiting_[57];  // No input has more than 2^56 elements.
};

// From the sum of a row's terms, or the greatest of them.
template <class Real>
REPRO_HOST_DEVICE void store_spread(const RowsProblem& problem, std::int64_t row, Real total) {
  using Lane = arith::OneLane<Real>;
  const Real quotient = Lane::divide(total, static_cast<Real>(problem.divisor));
  problem.spread.store(row, problem.takes_root ? Lane::sqrt(quotient) : quotient);
}

}  // namespace repro
