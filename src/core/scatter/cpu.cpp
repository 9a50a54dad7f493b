#include "kernels/scatter/cpu/scatter.hpp"
#include "src/core/cpu_backend.hpp"
#include "src/core/scatter/call.hpp"

namespace repro::core {

void run_on_cpu(const ScatterCall& call, CpuBackend& cpu) {
  cpu::run_scatter_add(call.problem, cpu.target(), cpu.pool());
}

void run_on_cpu(const ExpertSortCall& call, CpuBackend& /*cpu*/) { cpu::run_expert_sort(call.problem); }

}  // namespace repro::core
