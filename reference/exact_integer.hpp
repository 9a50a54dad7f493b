// The integer that an accumulator holds, by Boost.Multiprecision.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace repro::reference {

// Two's complement, lowest first.
using Digits = std::array<std::uint32_t, 136>;

// The sum of x[i] * y[i], all finite, times 2^doublings, in units of 2^-2148.
Digits exact_digits(std::span<const double> x, std::span<const double> y, int doublings = 0);

}  // namespace repro::reference
