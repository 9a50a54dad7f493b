// Elementwise operations, written plainly from docs/arithmetic.md. MPFR gives the true values.
#pragma once

#include <vector>

#include "repro/elementwise.hpp"

namespace repro::reference {

// The true value, as a double that rounds into f32, bf16 or f16 as that does.
double true_value(Unary function, double x);
double true_value(Binary function, double x, double y);

// Of arithmetic alone.
double value_in_f64(Unary function, double x);
double value_in_f64(Binary function, double x, double y);

// These give values that are still to be rounded into `dtype`.
double model_gated(Activation function, double gate, double up, DType dtype);

struct Turn {
  double cos;
  double sin;
};
Turn turn_at(std::int64_t position, double frequency);

// The first two elements of a head for each turn.
std::vector<double> model_rope(const std::vector<double>& head, const std::vector<Turn>& turns, DType dtype,
                               const RopeOptions& options);

}  // namespace repro::reference
