// The saved form of an Accumulator (docs/reference/reductions.md).
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "kernels/reduce/problem.hpp"

namespace repro::core {

using Digits = std::array<std::uint32_t, ExactSum::kLimbs>;

// Two's complement, lowest first. All zero if the sum is infinite or NaN.
Digits canonical_digits(const ExactSum& sum);

std::vector<std::byte> save_sum(const ExactSum& sum);
ExactSum load_sum(std::span<const std::byte> bytes);

}  // namespace repro::core
