#pragma once

#include <cstdint>

namespace repro::core {

// How a GPU first tries the outputs of an exact GEMM. What that leaves in doubt comes straight from its rows.
struct ExactWay {
  enum class Kind : std::uint8_t { rows, f64_cores, residues };

  Kind kind = Kind::rows;
  int moduli = 0;  // for residues, from 1 to 20
};

}  // namespace repro::core
