/// @file
/// Sums, dot products and norms.
///
/// Inputs and results may each be f16, bf16, f32 or f64; x and y share theirs. A result's bits depend only on
/// the values in their order, the types and the mode: not on strides, alignment, the device, the other rows
/// or the run. In exact mode they do not depend on the order either. An empty sum is +0.
///
/// The result is in the context's kind of memory. On a GPU a call only queues kernels, so it can be captured
/// in a CUDA graph. Any scratch will do, and 4 MiB gives full speed. A call throws `Error` with its output
/// untouched if the arguments do not fit together, or the output overlaps an input or itself.
#pragma once

#include "repro/context.hpp"
#include "repro/options.hpp"
#include "repro/view.hpp"

namespace repro {

/// The sum of x.
void sum(const Context& context, const ConstVectorView& x, const ScalarView& out,
         const ReduceOptions& options = {});

/// The sum of each column (axis 0) or of each row (axis 1), with the bits that it has alone.
void sum(const Context& context, const ConstMatrixView& x, int axis, const VectorView& out,
         const ReduceOptions& options = {});

/// The sum of the magnitudes of x.
void asum(const Context& context, const ConstVectorView& x, const ScalarView& out,
          const ReduceOptions& options = {});

/// The sum of x[i] * y[i].
void dot(const Context& context, const ConstVectorView& x, const ConstVectorView& y, const ScalarView& out,
         const ReduceOptions& options = {});

/// The square root of the exact sum of squares, rounded once. Both modes give this.
void nrm2(const Context& context, const ConstVectorView& x, const ScalarView& out,
          const ReduceOptions& options = {});

}  // namespace repro
