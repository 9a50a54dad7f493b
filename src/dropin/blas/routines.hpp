// The BLAS routines, for any type, integer width and calling convention.
//
// Those that return an int give the position of an illegal argument in the Fortran routine, or 0.
#pragma once

#include "src/dropin/operands.hpp"

namespace repro::dropin::blas {

// A transposition, triangle or layout, as one of its two values.
enum class Choice : std::uint8_t { no, yes, illegal };

struct Scalars {
  double alpha;
  double beta;
};

int gemm(bool row_major, Choice transpose_a, Choice transpose_b, std::int64_t m, std::int64_t n,
         std::int64_t k, Scalars scalars, const Array& a, const Array& b, const Array& c);

int gemv(bool row_major, Choice transpose, std::int64_t m, std::int64_t n, Scalars scalars, const Array& a,
         const Array& x, const Array& y);

// One triangle of the product of a and its transpose, with gemm's bits.
int syrk(bool row_major, Choice upper, Choice transpose, std::int64_t n, std::int64_t k, Scalars scalars,
         const Array& a, const Array& c);

// With gemm's bits, since NumPy sends a product with one output here.
void dot(std::int64_t n, const Array& x, const Array& y, const ScalarView& out);
void asum(std::int64_t n, const Array& x, const ScalarView& out);
void nrm2(std::int64_t n, const Array& x, const ScalarView& out);

// For dsdot and sdsdot, which promise more precision than an ordered f32 sum has. It is exact in both modes.
void extended_dot(std::int64_t n, float start, const Array& x, const Array& y, const ScalarView& out);

}  // namespace repro::dropin::blas
