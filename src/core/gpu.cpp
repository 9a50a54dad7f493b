#include "src/core/gpu.hpp"

#include "src/core/fail.hpp"

namespace repro::core {

bool is_tensor_core(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::hopper || arithmetic == Arithmetic::ampere;
}

void Gpu::require(Arithmetic wanted, const char* operation) const {
  const std::optional<Arithmetic> own = arithmetic();
  if (!is_tensor_core(wanted) && !widens_to_f16(wanted)) return;
  if (own) {
    const Arithmetic offered = widens_to_f16(wanted) ? widening_for(*own) : *own;
    if (wanted == offered) return;
    fail(Status::unsupported, operation, ": ", name, " has the ", repro::name(offered), " arithmetic, not ",
         repro::name(wanted), "; a CPU context has both");
  }
  if (is_turing()) {
    fail(Status::unsupported, operation, ": ", name, " is sm_", capability,
         ", but tensor cores for floats need sm_80; the nearest is ieee");
  }
  fail(Status::unsupported, operation, ": no arithmetic fits the tensor cores of ", name, " (sm_", capability,
       "); the nearest is ieee, and `repro-check tensor-cores` records them");
}

}  // namespace repro::core
