// The ordered arithmetic of docs/arithmetic.md, written plainly. It shares no code with the kernels.
#pragma once

#include <cstdint>
#include <span>

#include "repro/options.hpp"
#include "repro/view.hpp"

namespace repro::reference {

// Takes c through the products of a and b, in blocks.
float chain(Arithmetic arithmetic, DType input, std::span<const double> a, std::span<const double> b,
            float c);

std::int64_t leaf_length(std::int64_t k, std::int64_t split_k);

// `options.arithmetic` defaults to hopper.
void ordered_gemm(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
                  const GemmOptions& options);

}  // namespace repro::reference
