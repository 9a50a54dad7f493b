#include <algorithm>
#include <vector>

#include "kernels/q8_0/cpu/q8_0.hpp"
#include "src/core/cpu_backend.hpp"
#include "src/core/q8_0/call.hpp"

namespace repro::core {

void run_on_cpu(const QuantiseCall& call, CpuBackend& cpu) {
  const QuantiseProblem& problem = call.problem;
  std::vector<std::int64_t> targets;
  for (std::int64_t row = 0; row < problem.targets.size; ++row) {
    if (problem.blocks_for(row) != nullptr) targets.push_back(load_index(problem.targets, row));
  }
  std::ranges::sort(targets);
  if (const auto twice = std::ranges::adjacent_find(targets); twice != targets.end())
    call.checks.refuse("two rows go to row ", *twice);
  cpu::quantise_q8_0(problem, cpu.target(), cpu.pool());
}

void run_on_cpu(const DequantiseCall& call, CpuBackend& cpu) {
  cpu::dequantise_q8_0(call.problem, cpu.target(), cpu.pool());
}

}  // namespace repro::core
