#pragma once

#include "bench/harness/gpu_settings.hpp"
#include "bench/harness/report.hpp"

namespace repro::bench {

// Starts repro-bench-mpi, which lies beside this program, so that this one needs no MPI. With zero ranks
// there is one for each core. Throws MissingPeer if either it or the launcher is missing.
void bench_all_reduce_over_mpi(const std::string& launcher, int ranks, Report& report);

// Beside a copy that moves as many bytes.
void bench_combine_partials(const GpuSettings& settings, Report& report);

}  // namespace repro::bench
