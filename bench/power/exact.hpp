// MPFR, behind one function that a build without it replaces.
#pragma once

#include <optional>
#include <span>

namespace repro::bench::power {

// The sum of the products, rounded once. Nothing in a build without MPFR.
std::optional<double> exact_dot(std::span<const double> x, std::span<const double> y);

}  // namespace repro::bench::power
