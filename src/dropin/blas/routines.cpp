#include "src/dropin/blas/routines.hpp"

#include <cmath>
#include <cstring>
#include <vector>

#include "repro/repro.hpp"
#include "src/dropin/blas/float_flags.hpp"
#include "src/dropin/blas/threads.hpp"
#include "src/dropin/routine.hpp"

namespace repro::dropin::blas {
namespace {

// Whether an operand's rows are contiguous, once it has been transposed or not.
bool by_rows(bool row_major, Choice transpose) { return row_major != (transpose == Choice::yes); }

GemmOptions options_for(Scalars scalars) {
  return {.mode = chosen_mode(), .alpha = scalars.alpha, .beta = scalars.beta};
}

void multiply(const Context& context, const MatrixView& a, const MatrixView& b, const MatrixView& c,
              const GemmOptions& options) {
  const ProductFlags flags(c, options.alpha, options.beta);
  repro::gemm(context, a, b, c, options);
  flags.raise(a, b);
}

void multiply(const MatrixView& a, const VectorView& x, const VectorView& y, const GemmOptions& options) {
  const ProductFlags flags(as_column(y), options.alpha, options.beta);
  repro::gemv(BorrowedContext().get(), a, x, y, options);
  flags.raise(a, as_column(x));
}

void copy_lower(const MatrixView& source, const MatrixView& target) {
  for (std::int64_t row = 0; row < source.rows; ++row) {
    for (std::int64_t col = 0; col <= row; ++col) {
      std::memcpy(block(target, row, col, 1, 1).data, block(source, row, col, 1, 1).data,
                  size_of(source.dtype));
    }
  }
}

// Halves the triangle until its pieces on the diagonal are small enough to compute whole.
void multiply_lower(const Context& context, const MatrixView& a, const MatrixView& c,
                    const GemmOptions& options) {
  constexpr std::int64_t kWholeSide = 128;
  if (c.rows <= kWholeSide) {
    std::vector<double> elements(c.rows * c.rows);
    const MatrixView whole = row_major(static_cast<void*>(elements.data()), c.dtype, c.rows, c.rows);
    copy_lower(c, whole);
    multiply(context, a, a.transposed(), whole, options);
    return copy_lower(whole, c);
  }
  const std::int64_t half = (c.rows / kWholeSide + 1) / 2 * kWholeSide;
  const std::int64_t rest = c.rows - half;
  const MatrixView top = block(a, 0, 0, half, a.cols);
  const MatrixView bottom = block(a, half, 0, rest, a.cols);
  multiply(context, bottom, top.transposed(), block(c, half, 0, rest, half), options);
  try {
    multiply_lower(context, top, block(c, 0, 0, half, half), options);
    multiply_lower(context, bottom, block(c, half, half, rest, rest), options);
  } catch (const std::exception& error) {
    throw HalfDone(error.what());
  }
}

}  // namespace

int gemm(bool row_major, Choice transpose_a, Choice transpose_b, std::int64_t m, std::int64_t n,
         std::int64_t k, Scalars scalars, const Array& a, const Array& b, const Array& c) {
  const bool a_by_rows = by_rows(row_major, transpose_a);
  const bool b_by_rows = by_rows(row_major, transpose_b);
  if (transpose_a == Choice::illegal) return 1;
  if (transpose_b == Choice::illegal) return 2;
  if (m < 0) return 3;
  if (n < 0) return 4;
  if (k < 0) return 5;
  if (!a.holds(m, k, a_by_rows)) return 8;
  if (!b.holds(k, n, b_by_rows)) return 10;
  if (!c.holds(m, n, row_major)) return 13;
  if (m == 0 || n == 0 || changes_nothing(scalars.alpha, k, scalars.beta)) return 0;
  const MatrixView left = a.matrix(m, k, a_by_rows);
  const MatrixView right = b.matrix(k, n, b_by_rows);
  const MatrixView out = c.matrix(m, n, row_major);
  const BorrowedContext context;
  if (row_major) {
    multiply(context.get(), left, right, out, options_for(scalars));
  } else {
    multiply(context.get(), right.transposed(), left.transposed(), out.transposed(), options_for(scalars));
  }
  return 0;
}

int gemv(bool row_major, Choice transpose, std::int64_t m, std::int64_t n, Scalars scalars, const Array& a,
         const Array& x, const Array& y) {
  if (transpose == Choice::illegal) return 1;
  if (m < 0) return 2;
  if (n < 0) return 3;
  if (!a.holds(m, n, row_major)) return 6;
  if (x.step == 0) return 8;
  if (y.step == 0) return 11;
  // Unlike gemm, it does not scale y when the sums are empty.
  if (m == 0 || n == 0 || changes_nothing(scalars.alpha, n, scalars.beta)) return 0;
  const MatrixView stored = a.matrix(m, n, row_major);
  const MatrixView matrix = transpose == Choice::yes ? stored.transposed() : stored;
  multiply(matrix, x.vector(matrix.cols), y.vector(matrix.rows), options_for(scalars));
  return 0;
}

int syrk(bool row_major, Choice upper, Choice transpose, std::int64_t n, std::int64_t k, Scalars scalars,
         const Array& a, const Array& c) {
  const bool a_by_rows = by_rows(row_major, transpose);
  if (upper == Choice::illegal) return 1;
  if (transpose == Choice::illegal) return 2;
  if (n < 0) return 3;
  if (k < 0) return 4;
  if (!a.holds(n, k, a_by_rows)) return 7;
  if (!c.holds(n, n, row_major)) return 10;
  if (n == 0 || changes_nothing(scalars.alpha, k, scalars.beta)) return 0;
  if (c.data == nullptr) cannot_take("c is null");
  const BorrowedContext context;
  // The upper triangle is the lower one of the transpose.
  multiply_lower(context.get(), a.matrix(n, k, a_by_rows), c.matrix(n, n, by_rows(row_major, upper)),
                 options_for(scalars));
  return 0;
}

void dot(std::int64_t n, const Array& x, const Array& y, const ScalarView& out) {
  multiply(as_column(x.vector(n)).transposed(), y.vector(n), {out.data, out.dtype, 1}, options_for({1, 0}));
}

void asum(std::int64_t n, const Array& x, const ScalarView& out) {
  const VectorView values = x.vector(x.step > 0 ? n : 0);
  repro::asum(BorrowedContext().get(), values, out, {chosen_mode()});
  raise_for_norm(as_column(values), out);
}

void nrm2(std::int64_t n, const Array& x, const ScalarView& out) {
  repro::nrm2(BorrowedContext().get(), x.vector(n), out);
  raise_for_norm(as_column(x.vector(n)), out);
}

void extended_dot(std::int64_t n, float start, const Array& x, const Array& y, const ScalarView& out) {
  const ProductFlags flags(row_major(out.data, out.dtype, 1, 1), 1, 0);
  Accumulator sum;
  sum.add(start);
  sum.add_products(BorrowedContext().get(), x.vector(n), y.vector(n));
  sum.round(out);
  if (std::isfinite(start)) flags.raise(as_column(x.vector(n)).transposed(), as_column(y.vector(n)));
}

}  // namespace repro::dropin::blas
