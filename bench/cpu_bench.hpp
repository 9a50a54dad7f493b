// The CPU beside OpenBLAS, on as many threads. SGEMM stands in for types that it lacks.
#pragma once

#include "bench/reduce_cases.hpp"
#include "bench/report.hpp"
#include "bench/shapes.hpp"

namespace repro::bench {

// Takes dense layers without scales. For one row of f32 or f64, the peer is the faster of gemm and gemv.
void bench_on_cpu(const std::vector<Layer>& layers, int threads, Report& report);

void bench_reductions_on_cpu(const std::vector<ReduceCase>& cases, int threads, Report& report);

}  // namespace repro::bench
