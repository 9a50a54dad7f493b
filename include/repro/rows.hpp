/// @file
/// Ordered operations on each row of a matrix, and activations. docs/arithmetic.md defines their bits.
///
/// A row's results depend only on its values, the types and the options: not on the other rows, strides,
/// alignment, the device or the run. Every view may be f16, bf16, f32 or f64, whatever the others are. The
/// work is done in f64 if `out` or any input is f64, and otherwise in f32. Each result is then rounded once.
///
/// An output may be the very same view as x or the residual, to work in place. Any other overlap is refused.
/// On a GPU a call only queues kernels, so it can be captured in a CUDA graph, and any scratch will do. A
/// call throws `Error` with its outputs untouched if the arguments do not fit together.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>

#include "repro/context.hpp"
#include "repro/view.hpp"

namespace repro {

/// The rows of a matrix, or of a strided batch of matrices; either converts to it. Row i of matrix b is row
/// number b * rows + i, which is its place in an output that has one element for each row.
///
/// The middle axis of a dense A x N x B array is `strided_batch(col_major(data, B, N), A, N * B)`.
template <class Void>
struct BasicRows {
  /// The rows of one matrix.
  template <class From>
    requires std::convertible_to<From*, Void*>
  constexpr BasicRows(const BasicMatrixView<From>& matrix) : batch{1, matrix} {}
  /// The rows of every matrix of a strided batch.
  template <class From>
    requires std::convertible_to<From*, Void*>
  constexpr BasicRows(const BasicMatrixBatch<From>& matrices) : batch(matrices) {}

  /// The matrices. Their `pointers` must be null.
  BasicMatrixBatch<Void> batch;
};

/// Rows that a call may write.
using Rows = BasicRows<void>;
/// Rows that a call only reads.
using ConstRows = BasicRows<const void>;

/// Each row's ordered sum, divided by its length. An empty row gives NaN.
void mean(const Context& context, const ConstRows& x, const VectorView& out);

/// The column of each row's greatest value, and of the first if several tie. +0 ties with -0, and NaN is
/// greater than any number. `out` is in the context's kind of memory. Empty rows are refused.
void argmax(const Context& context, const ConstRows& x, std::span<std::int64_t> out);

/// The options of `rms_norm` and `layer_norm`.
struct NormOptions {
  /// Added to the variance, or to the mean square. It must not be negative.
  double epsilon = 1e-5;
  /// A factor for each column.
  std::optional<ConstVectorView> weight = std::nullopt;
  /// A term for each column, added last.
  std::optional<ConstVectorView> bias = std::nullopt;
  /// Of x's shape. If it is set, the norm is of x + residual, rounded into the residual's type.
  std::optional<ConstRows> residual = std::nullopt;
  /// Receives that sum. It has the residual's type.
  std::optional<Rows> sum = std::nullopt;
  /// Receives each row's mean. Only `layer_norm` has one.
  std::optional<VectorView> mean = std::nullopt;
  /// Receives each row's rstd, the reciprocal of its standard deviation or root mean square.
  std::optional<VectorView> rstd = std::nullopt;
  /// Whether the norm is rounded into the output's type before the weight applies, as transformers does for
  /// Llama.
  bool round_before_weight = false;
};

/// out = x * rstd * weight + bias, where rstd = 1 / sqrt(mean(x^2) + epsilon).
void rms_norm(const Context& context, const ConstRows& x, const Rows& out, const NormOptions& options = {});

/// The same, of x - mean(x).
void layer_norm(const Context& context, const ConstRows& x, const Rows& out, const NormOptions& options = {});

/// The options of `softmax`.
struct SoftmaxOptions {
  /// Whether a row that is all minus infinity gives +0 rather than NaN, as attention wants.
  bool zero_masked_rows = false;
};

/// out = exp(x) / sum(exp(x)). A row that holds NaN or plus infinity gives NaN throughout.
///
/// Here, in `log_softmax` and in `logsumexp`, entries at the end of a row that are minus infinity, or so far
/// below its greatest that their share is +0, change no other output.
void softmax(const Context& context, const ConstRows& x, const Rows& out, const SoftmaxOptions& options = {});

/// out = x - log(sum(exp(x))). It gives NaN where `softmax` does by default.
void log_softmax(const Context& context, const ConstRows& x, const Rows& out);

/// log(sum(exp(x))) of each row. An empty or wholly masked row gives minus infinity.
void logsumexp(const Context& context, const ConstRows& x, const VectorView& out);

/// The functions of `activate`.
enum class Activation : std::uint8_t {
  sigmoid,    ///< 1 / (1 + exp(-x))
  silu,       ///< x * sigmoid(x)
  gelu,       ///< x * (1 + erf(x / sqrt(2))) / 2
  gelu_tanh,  ///< x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2
};

/// Applies the function to each element. A result's bits depend on that element and the two types alone.
void activate(const Context& context, Activation function, const ConstRows& x, const Rows& out);

}  // namespace repro
