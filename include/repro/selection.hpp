/// @file
/// Top-k, sorting and seeded sampling. docs/arithmetic.md defines their results.
///
/// All rank a row in one way: NaN is greater than any number, all NaNs tie, +0 ties with -0, and of two
/// values that tie, the one in the lower column comes first. A row's results do not depend on the other
/// rows, the layout, the device or the run.
///
/// On a GPU a call only queues kernels, so it can be captured in a CUDA graph. A call throws `Error` with its
/// outputs untouched if the arguments do not fit together, or an output overlaps anything.
#pragma once

#include <cstdint>
#include <optional>

#include "repro/context.hpp"
#include "repro/indices.hpp"
#include "repro/view.hpp"

namespace repro {

/// Which values come first.
enum class SortOrder : std::uint8_t {
  descending,  ///< The greatest.
  ascending,   ///< The least.
};

/// The first k of each row of x in that order, where k is the number of columns of `values`. With as many
/// columns as x has, it is a stable sort.
///
/// x is f16 to f64, with up to 2^30 columns. `values` has its type, and gets copies of its bits. `columns`
/// gets where they were: k for the first row, then k for the second, and so on.
///
/// For rows of more than 2048 columns, a GPU needs scratch if k is above 1024 or x is f64: 16 bytes for each
/// column of one row, or 32 for f64, and 256 more. With more, it sorts several rows at once.
void top_k(const Context& context, const ConstMatrixView& x, const MatrixView& values,
           const IndexView& columns, SortOrder order = SortOrder::descending);

/// The options of `sample`. The filters act in the order of their fields, each on what the last one kept.
///
/// A view has an element for each row, and replaces the single value. It is read on the device, so a graph
/// may be replayed with other values, and none is refused: a temperature that is not above 0 is greedy, and
/// a filter keeps at least one token.
struct SamplingOptions {
  /// Divides the logits. 0 takes the greatest, as `argmax` does.
  double temperature = 1;
  /// Keeps this many of the greatest logits. 0 or less keeps all.
  std::int64_t top_k = 0;
  /// Keeps the fewest of the greatest logits that have this share of the probability. Above 0, and up to 1.
  double top_p = 1;
  /// Keeps the tokens that are at least this many times as probable as the first. From 0 to 1.
  double min_p = 0;
  /// Each row's `temperature`.
  std::optional<ConstVectorView> temperatures = std::nullopt;
  /// Each row's `top_k`.
  std::optional<ConstIndexView> top_ks = std::nullopt;
  /// Each row's `top_p`.
  std::optional<ConstVectorView> top_ps = std::nullopt;
  /// Each row's `min_p`.
  std::optional<ConstVectorView> min_ps = std::nullopt;
  /// Receives the logarithm of the probability that each token was drawn with, after the temperature and the
  /// filters. It is 0 for a greedy row.
  std::optional<VectorView> logprobs = std::nullopt;
};

/// Draws a token for each row of logits. It depends on that row, its options, its seed and its position, and
/// on nothing else. Give each request a seed of its own, and each of its tokens another position.
///
/// The logits are f16, bf16 or f32, with 1 to 2^23 columns. A row whose greatest logit is NaN or infinite
/// gives that logit's column, and a logprob of NaN. The call needs no scratch.
void sample(const Context& context, const ConstMatrixView& logits, const ConstIndexView& seeds,
            const ConstIndexView& positions, const IndexView& tokens, const SamplingOptions& options = {});

}  // namespace repro
