/// @file
/// Real-number results by MPFR, rounded once to nearest even. Link repro::reference.
///
/// They share no arithmetic with the library, and are slow. All memory is on the host, and every view may be
/// f16, bf16, f32 or f64. An exact zero is +0. A call throws `Error` with its output untouched if the
/// arguments do not fit together, or the output overlaps an input or itself.
#pragma once

#include "repro/view.hpp"

namespace repro::reference {

/// The sum of x.
void sum(const ConstVectorView& x, const ScalarView& out);

/// The sum of the magnitudes of x.
void asum(const ConstVectorView& x, const ScalarView& out);

/// The sum of x[i] * y[i].
void dot(const ConstVectorView& x, const ConstVectorView& y, const ScalarView& out);

/// The square root of the sum of squares.
void nrm2(const ConstVectorView& x, const ScalarView& out);

/// c = a * b, where a is M x K, b is K x N and c is M x N.
void gemm(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c);

}  // namespace repro::reference
