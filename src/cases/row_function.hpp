// Every function of rows.hpp, as the programs and tests name them.
#pragma once

#include "repro/rows.hpp"

namespace repro::cases {

enum class RowFunction : std::uint8_t {
  mean,
  argmax,
  logsumexp,
  rms_norm,
  layer_norm,
  softmax,
  safe_softmax,  // with `zero_masked_rows`
  log_softmax,
  sigmoid,
  silu,
  gelu,
  gelu_tanh
};

inline bool gives_one_result(RowFunction function) { return function <= RowFunction::logsumexp; }
inline bool is_norm(RowFunction function) {
  return function == RowFunction::rms_norm || function == RowFunction::layer_norm;
}
inline bool is_activation(RowFunction function) { return function >= RowFunction::sigmoid; }

inline Activation activation_of(RowFunction function) {
  return static_cast<Activation>(static_cast<int>(function) - static_cast<int>(RowFunction::sigmoid));
}

}  // namespace repro::cases
