// Products beside their peers: cuBLAS on a GPU, and OpenBLAS with as many threads on a CPU.
#pragma once

#include "bench/gemm/shapes.hpp"
#include "bench/harness/gpu_settings.hpp"
#include "bench/harness/report.hpp"

namespace repro::bench {

void bench_on_gpu(const std::vector<Layer>& layers, const GpuSettings& settings, Report& report);

// Takes dense layers without scales. SGEMM stands in for types that OpenBLAS lacks. For one row of f32 or
// f64, the peer is the faster of gemm and gemv.
void bench_on_cpu(const std::vector<Layer>& layers, int threads, Report& report);

// Beside a copy that moves as many bytes.
void bench_combine_experts(const GpuSettings& settings, Report& report);

// Each call may have one more row than the last, so that no library has met its shape.
enum class Shapes : std::uint8_t { repeated, each_new };

// The time that the host spends in one call.
void bench_host_time(const std::vector<Layer>& layers, Shapes shapes, Report& report);

}  // namespace repro::bench
