// Reductions beside their peers: CUB and cuBLAS on a GPU, and OpenBLAS with as many threads on a CPU.
#pragma once

#include "bench/harness/gpu_settings.hpp"
#include "bench/harness/report.hpp"
#include "bench/reduce/suites.hpp"

namespace repro::bench {

void bench_reductions_on_gpu(const std::vector<ReductionCase>& cases, const GpuSettings& settings,
                             Report& report);
void bench_reductions_on_cpu(const std::vector<ReductionCase>& cases, int threads, Report& report);

}  // namespace repro::bench
