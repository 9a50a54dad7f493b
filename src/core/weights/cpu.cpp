#include "kernels/weights/cpu/weights.hpp"
#include "src/core/cpu_backend.hpp"
#include "src/core/elementwise/tensor_checks.hpp"
#include "src/core/weights/call.hpp"

namespace repro::core {

void run_on_cpu(const PackCall& call, CpuBackend& cpu) { cpu::pack_weights(call.problem, cpu.pool()); }

void run_on_cpu(const DecodeCall& call, CpuBackend& cpu) {
  const weights::DecodeProblem& problem = call.problem;
  const std::int64_t rows = problem.weights.layout.count * problem.weights.layout.rows;
  if (!problem.zero_outside) check_table_rows(call.checks, "indices", problem.indices, rows);
  cpu::decode_weights(problem, cpu.target(), cpu.pool());
}

void run_on_cpu(const WeightProductCall& call, CpuBackend& cpu) {
  call.plain.check_arrays_on_host();
  const bool is_gguf = weights::traits(call.problem.weights.layout.format).is_gguf();
  (is_gguf ? cpu::multiply_blocks : cpu::multiply_decoded)(call.problem, cpu.target(), cpu.pool());
}

}  // namespace repro::core
