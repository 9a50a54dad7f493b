// What `dot_error` cannot exceed for the root of an ordered tree, if nothing overflowed.
#pragma once

#include <span>

#include "reference/ordered_model.hpp"

namespace repro::reference {

// For GEMM of floats without scales, from docs/arithmetic.md.
double dot_error_bound(Arithmetic arithmetic, Inputs inputs, std::span<const double> a,
                       std::span<const double> b, std::int64_t split_k);

// For dot, and with b all ones for sum. A term is rounded once as a product and once at each level, and only
// a product can underflow.
double tree_error_bound(DType input, std::span<const double> a, std::span<const double> b);

}  // namespace repro::reference
