#pragma once

#include "bench/report.hpp"

namespace repro::bench {

// Starts repro-bench-mpi, which lies beside this program, so that this one needs no MPI. With zero ranks
// there is one for each core. Throws MissingPeer if either it or the launcher is missing.
void bench_all_reduce_over_mpi(const std::string& launcher, int ranks, Report& report);

}  // namespace repro::bench
