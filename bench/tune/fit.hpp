#pragma once

#include "bench/tune/timings.hpp"
#include "src/core/gemm/plan/cost_model.hpp"

namespace repro::bench {

// Improves the library's coefficients by gradient descent. If `only` names some, the others stay.
core::Costs fit_costs(const std::vector<TimedCase>& cases, int steps, const std::vector<std::string>& only);

// How much slower than the fastest measured plan the chosen one is: on average, and in the worst cases.
void print_regrets(const std::vector<TimedCase>& cases, const core::Costs& costs, std::size_t worst_shown);

// The lines of src/core/gemm/plan/cost_terms.inc.
std::string format_costs(const core::Costs& costs);

}  // namespace repro::bench
