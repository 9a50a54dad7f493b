#include "kernels/reduce/cpu/reduce.hpp"
#include "src/core/cpu_backend.hpp"
#include "src/core/reduce/call.hpp"

namespace repro::core {

void run_on_cpu(const ReduceCall& call, CpuBackend& cpu) {
  if (call.whole_sum != nullptr) {
    *call.whole_sum = cpu::exact_sum(call.problem, cpu.target(), cpu.pool());
  } else {
    cpu.count_recomputed(cpu::reduce(call.problem, cpu.target(), cpu.pool()));
  }
}

}  // namespace repro::core
