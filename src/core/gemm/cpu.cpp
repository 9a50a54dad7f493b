#include "kernels/gemm/cpu/exact_gemm.hpp"
#include "kernels/gemm/cpu/ordered_gemm.hpp"
#include "src/core/cpu_backend.hpp"
#include "src/core/gemm/call.hpp"

namespace repro::core {

void run_on_cpu(const GemmCall& call, CpuBackend& cpu) {
  call.check_arrays_on_host();
  if (call.mode() == Mode::ordered) return cpu::ordered_gemm(call.problem(), cpu.target(), cpu.pool());
  cpu.count_recomputed(cpu::exact_gemm(call.problem(), cpu.target(), cpu.pool()));
}

}  // namespace repro::core
