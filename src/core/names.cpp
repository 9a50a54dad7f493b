#include "repro/dtype.hpp"
#include "repro/options.hpp"

namespace repro {

std::string_view name(DType dtype) { return detail::traits(dtype).name; }

std::string_view name(Mode mode) {
  switch (mode) {
    case Mode::ordered: return "ordered";
    case Mode::exact: return "exact";
  }
  return "unknown";
}

std::string_view name(Arithmetic arithmetic) {
  switch (arithmetic) {
    case Arithmetic::hopper: return "hopper";
    case Arithmetic::ampere: return "ampere";
    case Arithmetic::ieee: return "ieee";
    case Arithmetic::integer: return "integer";
    case Arithmetic::hopper_f16: return "hopper_f16";
    case Arithmetic::ampere_f16: return "ampere_f16";
  }
  return "unknown";
}

}  // namespace repro
