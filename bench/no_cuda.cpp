// Takes the place of the GPU benchmarks in a build without CUDA.
#include "bench/benchmarks.hpp"
#include "bench/power/devices/rig.hpp"
#include "repro/error.hpp"

namespace repro::bench {
namespace {

[[noreturn]] void refuse() {
  throw Error(Status::no_device, "no GPU can be used: this build of repro has no CUDA");
}

}  // namespace

void bench_on_gpu(const std::vector<Layer>& /*layers*/, const GpuSettings& /*settings*/, Report& /*report*/) {
  refuse();
}

void bench_reductions_on_gpu(const std::vector<ReductionCase>& /*cases*/, const GpuSettings& /*settings*/,
                             Report& /*report*/) {
  refuse();
}

void bench_combine_experts(const GpuSettings& /*settings*/, Report& /*report*/) { refuse(); }

void bench_combine_partials(const GpuSettings& /*settings*/, Report& /*report*/) { refuse(); }

void bench_host_time(const std::vector<Layer>& /*layers*/, Shapes /*shapes*/, const GpuSettings& /*settings*/,
                     Report& /*report*/) {
  refuse();
}

std::unique_ptr<power::Rig> power::make_gpu_rig(bool /*overlap_launches*/) { refuse(); }

}  // namespace repro::bench
