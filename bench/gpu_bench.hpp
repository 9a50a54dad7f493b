// The GPU kernels, beside their peers.
#pragma once

#include "bench/reduce_cases.hpp"
#include "bench/report.hpp"
#include "bench/shapes.hpp"

namespace repro::bench {

struct GpuSettings {
  bool overlap_launches = true;
  bool against_every_way = false;  // that cuBLAS has: a row's peer is then the fastest
};

void bench_on_gpu(const std::vector<Layer>& layers, const GpuSettings& settings, Report& report);

void bench_reductions_on_gpu(const std::vector<ReduceCase>& cases, const GpuSettings& settings,
                             Report& report);

// Beside a copy that moves as many bytes.
void bench_combine_experts(const GpuSettings& settings, Report& report);
void bench_combine_partials(const GpuSettings& settings, Report& report);

// Each call may have one more row than the last, so that no library has met its shape.
enum class Shapes : std::uint8_t { repeated, each_new };

// The time that the host spends in one call.
void bench_host_time(const std::vector<Layer>& layers, Shapes shapes, Report& report);

}  // namespace repro::bench
