// The CPU replay, beside OpenBLAS's SGEMM on the same values and threads.
#pragma once

#include "bench/reduce_cases.hpp"
#include "bench/report.hpp"
#include "bench/shapes.hpp"

namespace repro::bench {

void bench_on_cpu(const std::vector<Layer>& layers, int threads, Report& report);

void bench_reductions_on_cpu(const std::vector<ReduceCase>& cases, int threads, Report& report);

}  // namespace repro::bench
