#include "kernels/experts/cpu/combine_experts.hpp"
#include "src/core/cpu_backend.hpp"
#include "src/core/experts/call.hpp"

namespace repro::core {

void run_on_cpu(const ExpertsCall& call, CpuBackend& cpu) {
  cpu::combine_experts(call.problem, cpu.target(), cpu.pool());
}

}  // namespace repro::core
