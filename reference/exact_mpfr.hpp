// Real-number results by MPFR, rounded once. Each function returns the bits of an element of type `output`.
#pragma once

#include <cstdint>
#include <span>

#include "repro/options.hpp"

namespace repro::reference {

std::uint64_t exact_sum(std::span<const double> x, DType output);
std::uint64_t exact_asum(std::span<const double> x, DType output);
std::uint64_t exact_dot(std::span<const double> x, std::span<const double> y, DType output);
std::uint64_t exact_nrm2(std::span<const double> x, DType output);

struct Epilogue {
  double alpha = 1;  // if zero, the dot product is left out
  double beta = 0;   // if zero, `old` is left out
  double old = 0;
  double bias = 0;
};

// alpha * (row . x) + beta * old + bias.
std::uint64_t exact_gemv_element(std::span<const double> row, std::span<const double> x,
                                 const Epilogue& epilogue, DType output);

// Computes the rows of c from `first_row` on. Of the options, it takes alpha, beta and the bias.
void exact_gemm(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
                const GemmOptions& options = {}, std::int64_t first_row = 0);

// The distance from `sum` to the exact dot product of finite a and b, rounded up.
double dot_error(std::span<const double> a, std::span<const double> b, double sum);

}  // namespace repro::reference
