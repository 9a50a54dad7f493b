#include "kernels/indices.hpp"
#include "kernels/weights/cpu/weights.hpp"
#include "src/core/cpu_backend.hpp"
#include "src/core/weights/call.hpp"

namespace repro::core {

void run_on_cpu(const PackCall& call, CpuBackend& cpu) { cpu::pack_weights(call.problem, cpu.pool()); }

void run_on_cpu(const DecodeCall& call, CpuBackend& cpu) {
  const weights::DecodeProblem& problem = call.problem;
  const std::int64_t rows = problem.weights.layout.count * problem.weights.layout.rows;
  for (std::int64_t i = 0; i < problem.indices.size && !problem.zero_outside; ++i) {
    const std::int64_t row = load_index(problem.indices, i);
    if (row < 0 || row >= rows)
      call.checks.refuse("indices[", i, "] is ", row, ", but the table has ", rows, " rows");
  }
  cpu::decode_weights(problem, cpu.target(), cpu.pool());
}

void run_on_cpu(const WeightProductCall& call, CpuBackend& cpu) {
  call.plain.check_arrays_on_host();
  const bool is_gguf = weights::traits(call.problem.weights.layout.format).is_gguf();
  (is_gguf ? cpu::multiply_blocks : cpu::multiply_decoded)(call.problem, cpu.target(), cpu.pool());
}

}  // namespace repro::core
