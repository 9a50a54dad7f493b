#include "kernels/selection/cpu/selection.hpp"
#include "src/core/cpu_backend.hpp"
#include "src/core/selection/call.hpp"

namespace repro::core {

void run_on_cpu(const TopKCall& call, CpuBackend& cpu) {
  cpu::run_top_k(call.problem, cpu.target(), cpu.pool());
}

void run_on_cpu(const SampleCall& call, CpuBackend& cpu) {
  cpu::run_sample(call.problem, cpu.target(), cpu.pool());
}

}  // namespace repro::core
