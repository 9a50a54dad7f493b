// The benchmarks that the commands run. Their peers are cuBLAS and CUB on a GPU, and OpenBLAS with as many
// threads on a CPU.
#pragma once

#include "bench/gemm/shapes.hpp"
#include "bench/harness/report.hpp"
#include "bench/reduce/suites.hpp"
#include "bench/weights/suites.hpp"

namespace repro::bench {

struct GpuSettings {
  bool overlap_launches = true;
  bool against_every_way = false;  // that cuBLAS has: a row's peer is then the fastest
  bool portable = false;           // whether ours must do without wgmma
};

void bench_on_gpu(const std::vector<Layer>& layers, const GpuSettings& settings, Report& report);

// Takes dense layers without scales. SGEMM stands in for types that OpenBLAS lacks. For one row of f32 or
// f64, the peer is the faster of gemm and gemv.
void bench_on_cpu(const std::vector<Layer>& layers, int threads, Report& report);

// Each call may have one more row than the last, so that no library has met its shape.
enum class Shapes : std::uint8_t { repeated, each_new };

// The time that the host spends in one call.
void bench_host_time(const std::vector<Layer>& layers, Shapes shapes, const GpuSettings& settings,
                     Report& report);

void bench_reductions_on_gpu(const std::vector<ReductionCase>& cases, const GpuSettings& settings,
                             Report& report);
void bench_reductions_on_cpu(const std::vector<ReductionCase>& cases, int threads, Report& report);

// Beside bf16 weights: cuBLAS's on a GPU, and our own on both.
void bench_weights_on_gpu(const WeightsSuite& suite, bool every_plan, const GpuSettings& settings,
                          Report& report);
void bench_weights_on_cpu(const WeightsSuite& suite, bool every_plan, int threads, Report& report);

// Each beside a copy that moves as many bytes.
void bench_combine_experts(const GpuSettings& settings, Report& report);
void bench_combine_partials(const GpuSettings& settings, Report& report);

// Starts repro-bench-mpi, which lies beside this program, so that this one needs no MPI. With zero ranks
// there is one for each core. Throws MissingPeer if either it or the launcher is missing.
void bench_all_reduce_over_mpi(const std::string& launcher, int ranks, Report& report);

}  // namespace repro::bench
