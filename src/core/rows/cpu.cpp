#include "kernels/rows/cpu/rows.hpp"
#include "src/core/cpu_backend.hpp"
#include "src/core/rows/call.hpp"

namespace repro::core {

void run_on_cpu(const RowsCall& call, CpuBackend& cpu) {
  cpu::run_rows(call.problem, cpu.target(), cpu.pool());
}

}  // namespace repro::core
