// Products with quantised weights as docs/arithmetic.md defines them, and the bounds of their errors.
#pragma once

#include <span>

#include "reference/weights/checkpoint.hpp"

namespace repro::reference {

// Computes all of c from one matrix of the weights. For the first five formats, `options` must name the
// arithmetic.
void weights_gemm(const ConstMatrixView& a, const QuantisedWeights& weights, std::int64_t matrix,
                  const MatrixView& c, const GemmOptions& options);

// The activations that GGUF's blocks multiply: unit times code.
std::vector<double> quantised_activations(WeightFormat format, std::span<const double> x);

// How far a sum, before the epilogue, can be from the dot product of x and `true_row`.
double weights_error_bound(std::span<const double> x, DType input, const QuantisedWeights& weights,
                           std::int64_t row, const GemmOptions& options);
// For GGUF, how far it can be from the dot product of `quantised_activations` and `true_row`.
double gguf_rounding_bound(std::span<const double> x, const QuantisedWeights& weights, std::int64_t row,
                           std::int64_t split_k);

}  // namespace repro::reference
