#include "kernels/elementwise/cpu/elementwise.hpp"
#include "src/core/cpu_backend.hpp"
#include "src/core/elementwise/call.hpp"
#include "src/core/elementwise/tensor_checks.hpp"

namespace repro::core {

void run_on_cpu(const ElementwiseCall& call, CpuBackend& cpu) {
  cpu::compute_elementwise(call.problem, cpu.target(), cpu.pool());
}

void run_on_cpu(const RopeCall& call, CpuBackend& cpu) {
  const RopeProblem& problem = call.problem;
  if (problem.has_tables) check_table_rows(call.checks, "positions", problem.positions, problem.table_rows);
  cpu::rope(problem, cpu.target(), cpu.pool());
}

void run_on_cpu(const GatherCall& call, CpuBackend& cpu) {
  const GatherProblem& problem = call.problem;
  if (!problem.zero_outside) check_table_rows(call.checks, "indices", problem.indices, problem.table_rows);
  cpu::gather_rows(problem, cpu.target(), cpu.pool());
}

}  // namespace repro::core
