// Matrix products.
#pragma once

#include <cstddef>

#include "repro/context.hpp"
#include "repro/options.hpp"
#include "repro/view.hpp"

namespace repro {

/// c = alpha * a * b + beta * c + bias, where a is M x K, b is K x N and c is M x N.
///
/// a and b are both bf16 or both f16; c has their type or f32. The bits of c(i, j) depend only on row i of a,
/// column j of b, the old c(i, j) and `options`: not on M, N, the layout, the device or the run.
///
/// On a GPU the call neither allocates nor synchronises, so it can be captured in a CUDA graph.
/// Throws `Error` with c untouched if the arguments do not fit together, c overlaps an input or itself, the
/// device lacks the arithmetic, or the scratch is too small.
void gemm(const Context& context, const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
          const GemmOptions& options = {});

/// y = alpha * a * x + beta * y + bias, where a is M x K, x has K elements, and y and the bias have M.
///
/// Ordered, it is `gemm` of the one row x by a transposed, with the same types, bits and scratch.
/// Exact, the whole expression is rounded once: a and x share any type, y and the bias may each have any, and
/// `arithmetic` and `split_k` change nothing. It is queued, and fails, as `gemm` is and does.
void gemv(const Context& context, const ConstMatrixView& a, const ConstVectorView& x, const VectorView& y,
          const GemmOptions& options = {});

struct ScratchSize {
  std::size_t minimum_bytes = 0;    ///< With less, the call fails.
  std::size_t preferred_bytes = 0;  ///< With this much, it runs at its fastest.
};

/// The scratch that `gemm` wants for these arguments: none on a CPU, and none with `split_k` 1.
/// The views' `data` may be null, which counts as aligned.
ScratchSize gemm_scratch_size(const Context& context, const ConstMatrixView& a, const ConstMatrixView& b,
                              const ConstMatrixView& c, const GemmOptions& options = {});

}  // namespace repro
