/// @file
/// Prefix sums, variances and norms of rows. docs/arithmetic.md defines their bits.
///
/// All that rows.hpp says of types, overlaps, graphs and errors holds here too.
#pragma once

#include <cstdint>
#include <optional>

#include "repro/rows.hpp"

namespace repro {

/// out(i, j) is the ordered sum of x(i, 0) to x(i, j), with the bits that `sum` gives those elements. So it
/// does not depend on what follows, and it never decreases along a row that has no negative value.
void prefix_sum(const Context& context, const ConstRows& x, const Rows& out);

/// The options of `variance`.
struct VarianceOptions {
  /// The squares are divided by the row's length less this, or by 0 if that is negative.
  double correction = 1;
  /// Whether to give the square root, which is the standard deviation.
  bool root = false;
  /// Receives each row's mean.
  std::optional<VectorView> mean = std::nullopt;
};

/// Each row's variance, from the squares of its distances from its mean.
void variance(const Context& context, const ConstRows& x, const VectorView& out,
              const VarianceOptions& options = {});

/// The norms of `vector_norm`.
enum class VectorNorm : std::uint8_t {
  l1,   ///< The sum of the magnitudes.
  l2,   ///< The square root of the sum of the squares. Unlike in `nrm2`, those may overflow or underflow.
  max,  ///< The greatest magnitude, or NaN if any value is NaN.
};

/// Each row's norm. An empty row gives +0.
void vector_norm(const Context& context, VectorNorm norm, const ConstRows& x, const VectorView& out);

}  // namespace repro
