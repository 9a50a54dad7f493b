#include "kernels/attention/cpu/attention.hpp"
#include "src/core/attention/call.hpp"
#include "src/core/cpu_backend.hpp"

namespace repro::core {

void run_on_cpu(const AttentionCall& call, CpuBackend& cpu) {
  call.check_arrays_on_host();
  if (call.gradients) return cpu::attention_backward(call.problem, *call.gradients, cpu.target(), cpu.pool());
  if (call.problem.any_order) return cpu::any_order_attention(call.problem, cpu.target(), cpu.pool());
  cpu::ordered_attention(call.problem, cpu.target(), cpu.pool());
}

void run_on_cpu(const CacheCall& call, CpuBackend& cpu) {
  call.check_slots_on_host();
  cpu::write_cache(call.problem, cpu.target(), cpu.pool());
}

}  // namespace repro::core
