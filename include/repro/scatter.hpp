/// @file
/// Sending rows where indices say: adding them into a table, and sorting tokens by expert.
///
/// On a GPU a call only queues kernels, so it can be captured in a CUDA graph and replayed with other
/// indices. A call throws `Error` with its outputs untouched if the arguments do not fit together, or an
/// output overlaps anything. There may be up to 2^30 indices.
#pragma once

#include "repro/context.hpp"
#include "repro/indices.hpp"
#include "repro/view.hpp"

namespace repro {

/// Adds row i of `source` to row `indices[i]` of `out`. An index outside `out`, such as -1, is skipped.
///
/// An element's terms are added as integers, so their order does not matter: shuffling the rows together
/// with their indices changes no bit. docs/arithmetic.md has the steps. Each matrix may be f16 to f64, and
/// `out` may have up to 2^31 rows. A GPU needs 17 bytes of scratch for each index, and 1 KiB more.
void scatter_add(const Context& context, const ConstMatrixView& source, const ConstIndexView& indices,
                 const MatrixView& out);

/// What `sort_by_expert` writes. A slot is one token's choice of one expert.
struct ExpertRouting {
  /// The token of each sorted slot. Gathering these rows gives the grouped `gemm` its a.
  IndexView tokens;
  /// For the grouped `gemm`: where each expert's slots end. It is i32, and its size, up to 4096, is the
  /// number of experts.
  VectorView group_ends;
  /// For `combine_experts`: where each slot went. It is i32, with a row for each token.
  MatrixView rows;
};

/// Sorts the slots by expert, and keeps each expert's in their order. `experts` has the first token's
/// choices, then the second's, and so on, as `top_k` writes them.
///
/// A slot whose expert does not exist, such as -1, goes after the last group, and its entry in `rows` is -1.
/// The call needs no scratch.
void sort_by_expert(const Context& context, const ConstIndexView& experts, const ExpertRouting& routing);

}  // namespace repro
