#include "kernels/partials/cpu/combine_partials.hpp"
#include "src/core/cpu_backend.hpp"
#include "src/core/partials/combine_call.hpp"

namespace repro::core {

void run_on_cpu(const CombineCall& call, CpuBackend& cpu) {
  if (call.problem.begin < call.problem.end) cpu::combine_partials(call.problem, cpu.target(), cpu.pool());
}

}  // namespace repro::core
