// The error bound of docs/arithmetic.md, checked with MPFR.
#pragma once

#include <span>

#include "repro/options.hpp"

namespace repro::reference {

// The distance from `sum` to the exact dot product of finite a and b, rounded up.
double dot_error(std::span<const double> a, std::span<const double> b, double sum);

// What that distance cannot exceed, if `sum` is the tree's root and nothing overflowed.
double dot_error_bound(Arithmetic arithmetic, DType input, std::span<const double> a,
                       std::span<const double> b, std::int64_t split_k);

}  // namespace repro::reference
