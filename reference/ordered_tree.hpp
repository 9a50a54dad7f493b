// The tree of ordered reductions, written plainly. The values are those of elements of type `input`, and each
// function returns the bits of an element of type `output`.
#pragma once

#include <cstdint>
#include <span>

#include "repro/dtype.hpp"

namespace repro::reference {

std::uint64_t ordered_sum(std::span<const double> x, DType input, DType output);
std::uint64_t ordered_asum(std::span<const double> x, DType input, DType output);
std::uint64_t ordered_dot(std::span<const double> x, std::span<const double> y, DType input, DType output);

}  // namespace repro::reference
