// The GPU kernels, beside cuBLAS and beside cuBLASLt with no workspace.
#pragma once

#include "bench/report.hpp"
#include "bench/shapes.hpp"

namespace repro::bench {

struct GpuSettings {
  bool overlap_launches = true;
};

void bench_on_gpu(const std::vector<Layer>& layers, const GpuSettings& settings, Report& report);

// The time that the host spends in one call.
void bench_host_time(const std::vector<Layer>& layers, Report& report);

}  // namespace repro::bench
