#pragma once

#include "bench/gemm/shapes.hpp"
#include "bench/tune/timings.hpp"

namespace repro::bench {

// Times as many of each case's candidate plans as fit in `seconds_per_case`, favouring those that look fast.
std::vector<TimedCase> sweep_plans(const std::vector<Layer>& layers, double seconds_per_case);

}  // namespace repro::bench
