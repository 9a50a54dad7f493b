#include "repro/dtype.hpp"
#include "repro/options.hpp"

namespace repro {

std::string_view name(DType dtype) {
  switch (dtype) {
    case DType::f16: return "f16";
    case DType::bf16: return "bf16";
    case DType::f32: return "f32";
    case DType::f64: return "f64";
    case DType::e4m3: return "e4m3";
    case DType::e5m2: return "e5m2";
    case DType::i8: return "i8";
    case DType::i32: return "i32";
  }
  return "unknown";
}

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
  }
  return "unknown";
}

}  // namespace repro
