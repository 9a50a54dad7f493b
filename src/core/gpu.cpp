#include "src/core/gpu.hpp"

#include "src/core/fail.hpp"

namespace repro::core {

bool is_tensor_core(Arithmetic arithmetic) {
  switch (arithmetic) {
    case Arithmetic::hopper:
    case Arithmetic::ampere: return true;
    case Arithmetic::ieee:
    case Arithmetic::integer: break;
  }
  return false;
}

void Gpu::require(Arithmetic wanted, const char* operation) const {
  const std::optional<Arithmetic> own = arithmetic();
  if (!is_tensor_core(wanted) || wanted == own) return;
  if (own) {
    fail(Status::unsupported, operation, ": ", name, " has the ", repro::name(*own), " arithmetic, not ",
         repro::name(wanted), "; a CPU context has both");
  }
  fail(Status::unsupported, operation, ": no arithmetic fits the tensor cores of ", name, " (sm_", capability,
       "); the nearest is ieee, and `repro-check tensor-cores` records them");
}

}  // namespace repro::core
