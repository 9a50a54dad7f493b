// MPFR, behind two functions that a build without it replaces.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "src/cases/row_function.hpp"

namespace repro::bench::power {

// The sum of the products, rounded once. Nothing in a build without MPFR.
std::optional<double> exact_dot(std::span<const double> x, std::span<const double> y);

// The results for one row, with no weights, rounded to f64. An index is given as the bits of one.
std::vector<double> exact_row(cases::RowFunction function, const std::vector<double>& x);

}  // namespace repro::bench::power
