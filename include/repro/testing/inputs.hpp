/// @file
/// Seeded inputs of f16, bf16, f32 or f64, in host memory. The values are finite, and depend only on the
/// seed, the type and the shape: not on the strides, the machine or the release. Each function throws `Error`
/// for a view it cannot fill.
#pragma once

#include <cstdint>

#include "repro/view.hpp"

namespace repro {

/// Values whose sum changes with the order of the additions, in f32 (for f64, in f64), and often by enough to
/// show after rounding to 16 bits. About a quarter are large and cancel in pairs; the exact sum is that of
/// the small ones. Fewer than three values have no order to show.
void fill_order_sensitive(const VectorView& x, std::uint64_t seed);

/// The same for the sum of each row.
void fill_order_sensitive(const MatrixView& x, std::uint64_t seed);

/// The same for the dot product of x and y, which share their type and size.
void fill_order_sensitive(const VectorView& x, const VectorView& y, std::uint64_t seed);

/// The same for each element of a * b, where a is M x K and b is K x N.
void fill_order_sensitive(const MatrixView& a, const MatrixView& b, std::uint64_t seed);

/// Values close to the standard normal distribution, for functions that large values would saturate.
void fill_normal(const VectorView& x, std::uint64_t seed);
/// The same for a matrix.
void fill_normal(const MatrixView& x, std::uint64_t seed);

}  // namespace repro
