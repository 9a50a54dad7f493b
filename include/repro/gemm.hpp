/// @file
/// Matrix products.
#pragma once

#include <cstddef>

#include "repro/context.hpp"
#include "repro/options.hpp"
#include "repro/view.hpp"

namespace repro {

/// c = alpha * a * b + beta * c + bias, where a is M x K, b is K x N and c is M x N.
///
/// docs/reference/products.md lists the types. The bits of c(i, j) depend only on row i of a, column j of b,
/// their scales, the old c(i, j) and `options`: not on M, N, the layout, the form of the call, the device or
/// the run.
///
/// In exact mode the whole expression is rounded once, so every device gives the same bits. c and the bias
/// may then have any type from f16 to f64, and scales are refused. Outputs that cancel almost wholly, lie
/// very near a tie or are not finite take longer.
///
/// On a GPU the call only queues kernels, and it can be captured in a CUDA graph.
/// Throws `Error` with c untouched if the arguments do not fit together, c overlaps an input or itself, the
/// device lacks the arithmetic, or the scratch is too small.
void gemm(const Context& context, const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
          const GemmOptions& options = {});

/// One product for each matrix of c. The counts of a and b must divide c's: with fewer, each matrix serves
/// that many products in a row, as a key head serves its query heads.
///
/// A GPU cannot check what an array of pointers holds. Each must point to a matrix, aligned to its element,
/// and no matrix of c may overlap another or an input.
void gemm(const Context& context, const ConstMatrixBatch& a, const ConstMatrixBatch& b, const MatrixBatch& c,
          const GemmOptions& options = {});

/// One product for each matrix of b, as in a mixture of experts. Matrix g takes the rows of a and c from
/// `group_ends[g - 1]`, or 0, up to `group_ends[g]`. A group may be empty. Later rows of c are left alone.
///
/// `group_ends` is i32, in the context's kind of memory, so a graph may be replayed with other groups. A CPU
/// refuses ends that decrease or pass M. A GPU cannot, and moves them to the nearest value that does neither.
void gemm(const Context& context, const ConstMatrixView& a, const ConstMatrixBatch& b, const MatrixView& c,
          const ConstVectorView& group_ends, const GemmOptions& options = {});

/// Row t of `out` is the sum over slots s of weights(t, s) * row rows(t, s) of `outputs`: from +0, by one f32
/// fused multiply-add for each slot in ascending order, and rounded once at the end.
///
/// `rows` is i32; a slot whose row lies outside `outputs`, such as -1, is skipped. The others may each be
/// bf16, f16 or f32. As with `gemm`, a GPU only queues it, and a refused call writes nothing. It needs no
/// scratch.
void combine_experts(const Context& context, const ConstMatrixView& outputs, const ConstMatrixView& rows,
                     const ConstMatrixView& weights, const MatrixView& out);

/// y = alpha * a * x + beta * y + bias, where a is M x K, x has K elements, and y and the bias have M.
///
/// It is `gemm` of the one row x by a transposed, with the same types, bits and scratch; `scale_a` is a's and
/// `scale_b` x's. In exact mode it needs no scratch if a and x share a type and none is of 8 bits. As with
/// `gemm`, a GPU only queues it, and a refused call writes nothing.
void gemv(const Context& context, const ConstMatrixView& a, const ConstVectorView& x, const VectorView& y,
          const GemmOptions& options = {});

/// How much scratch a call wants.
struct ScratchSize {
  std::size_t minimum_bytes = 0;    ///< With less, the call fails.
  std::size_t preferred_bytes = 0;  ///< With this much, it runs at its fastest.
};

/// The scratch that `gemm` wants for these arguments. A CPU wants none. A GPU wants some in exact mode, for
/// `split_k` above 1, for K above 65,536, and to pack operands whose layout does not suit its tensor cores.
/// The views' `data` may be null, which counts as aligned; `pointers` may not.
ScratchSize gemm_scratch_size(const Context& context, const ConstMatrixView& a, const ConstMatrixView& b,
                              const ConstMatrixView& c, const GemmOptions& options = {});
/// The same for a batch of products.
ScratchSize gemm_scratch_size(const Context& context, const ConstMatrixBatch& a, const ConstMatrixBatch& b,
                              const ConstMatrixBatch& c, const GemmOptions& options = {});
/// The same for a grouped product.
ScratchSize gemm_scratch_size(const Context& context, const ConstMatrixView& a, const ConstMatrixBatch& b,
                              const ConstMatrixView& c, const ConstVectorView& group_ends,
                              const GemmOptions& options = {});

}  // namespace repro
