/// @file
/// Rows in GGUF's Q8_0 blocks, as llama.cpp keeps a quantised cache. docs/reference/q8-0.md shows their use,
/// and docs/arithmetic.md defines their bits.
///
/// A block holds 32 values in 34 bytes: an f16 scale, and then an i8 code for each value. A matrix of blocks
/// is i8, and each of its rows is contiguous. The values are f16, bf16 or f32.
///
/// On a GPU a call only queues kernels, so it can be captured in a CUDA graph, and it needs no scratch. A
/// call throws `Error` with its output untouched if the arguments do not fit together.
#pragma once

#include <optional>

#include "repro/context.hpp"
#include "repro/indices.hpp"
#include "repro/view.hpp"

namespace repro {

/// The options of `quantise_q8_0`.
struct QuantiseOptions {
  /// The row of the blocks that each row of x goes to. One outside the blocks, such as -1, is skipped. No two
  /// may be the same: a CPU refuses that, and a GPU cannot. If this is unset, row i goes to row i.
  std::optional<ConstIndexView> rows = std::nullopt;
};

/// Rounds each 32 values of a row into a block. A block that has a NaN or an infinity becomes all NaN.
void quantise_q8_0(const Context& context, const ConstMatrixView& x, const MatrixView& blocks,
                   const QuantiseOptions& options = {});

/// Writes each code times its scale, rounded into the type of `out`.
void dequantise_q8_0(const Context& context, const ConstMatrixView& blocks, const MatrixView& out);

}  // namespace repro
