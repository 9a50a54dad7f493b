// The GPU kernels, beside cuBLAS and beside cuBLASLt with no workspace.
#pragma once

#include <filesystem>

#include "bench/report.hpp"
#include "bench/shapes.hpp"

namespace repro::bench {

struct GpuSettings {
  bool overlap_launches = true;
};

void bench_on_gpu(const std::vector<Layer>& layers, const GpuSettings& settings, Report& report);

// The time that the host spends in one call.
void bench_host_time(const std::vector<Layer>& layers, Report& report);

// Times the candidate plans of each case, most promising first, and writes them as CSV for fitting the cost model.
void sweep_plans(const std::vector<Layer>& layers, double seconds_per_case, const std::filesystem::path& csv);

}  // namespace repro::bench
