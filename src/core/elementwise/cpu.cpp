#include "kernels/elementwise/cpu/elementwise.hpp"
#include "src/core/cpu_backend.hpp"
#include "src/core/elementwise/call.hpp"

namespace repro::core {
namespace {

void check_table_rows(const ViewChecks& checks, const char* what, const ConstIndexView& indices,
                      std::int64_t rows) {
  for (std::int64_t i = 0; i < indices.size; ++i) {
    const std::int64_t row = load_index(indices, i);
    if (row < 0 || row >= rows)
      checks.refuse(what, "[", i, "] is ", row, ", but the table has ", rows, " rows");
  }
}

}  // namespace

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
