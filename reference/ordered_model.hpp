// The ordered arithmetic of docs/arithmetic.md, written plainly. It shares no code with the kernels.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "repro/options.hpp"
#include "repro/view.hpp"

namespace repro::reference {

// A longer leaf is cut into runs of this length.
inline constexpr std::int64_t kRunLength = 65536;

struct Inputs {
  Inputs(DType both) : a(both), b(both) {}
  Inputs(DType left, DType right) : a(left), b(right) {}

  DType a;
  DType b;
};

// A row's values as this arithmetic sees them: tensor cores drop the low 13 bits of an f32.
std::vector<double> factors(Arithmetic arithmetic, const ConstMatrixView& view, std::int64_t row);

// Takes c through the products of a and b, in tensor-core blocks. It never restarts.
float chain(Arithmetic arithmetic, Inputs inputs, std::span<const double> a, std::span<const double> b,
            float c);

std::int64_t leaf_length(std::int64_t k, std::int64_t split_k, Inputs inputs);

// Takes a sum through the epilogue, into its element of c.
void finish_output(float sum, const MatrixView& c, std::int64_t row, std::int64_t col,
                   const GemmOptions& options);

// Computes the rows of c from `first_row` on. `options` must name the arithmetic.
void ordered_gemm(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
                  const GemmOptions& options, std::int64_t first_row = 0);

void combine_experts(const ConstMatrixView& outputs, const ConstMatrixView& rows,
                     const ConstMatrixView& weights, const MatrixView& out);

}  // namespace repro::reference
