#include "reference/exact_mpfr.hpp"

#include <mpfr.h>

#include <cmath>

#include "reference/formats.hpp"

namespace repro::reference {
namespace {

constexpr mpfr_prec_t kDoubleBits = 53;

class Real {
 public:
  explicit Real(mpfr_prec_t bits) {
    mpfr_init2(number_, bits);
    mpfr_set_zero(number_, 1);
  }
  Real(const Real&) = delete;
  Real& operator=(const Real&) = delete;
  ~Real() { mpfr_clear(number_); }

  mpfr_ptr get() { return number_; }

 private:
  mpfr_t number_;
};

// `operation` is mpfr_set or mpfr_sqrt. Its ternary value keeps a subnormal result from rounding twice.
template <class Operation>
std::uint64_t round_once(Operation operation, mpfr_srcptr argument, DType output) {
  const Format format = format_of(output);
  Real result(format.fraction_bits + 1);
  const int ternary = operation(result.get(), argument, MPFR_RNDN);
  const mpfr_exp_t usual_min = mpfr_get_emin();
  const mpfr_exp_t usual_max = mpfr_get_emax();
  // MPFR's significands lie in [1/2, 1).
  mpfr_set_emin(format.least_exponent() - format.fraction_bits + 1);
  mpfr_set_emax(format.bias() + 1);
  mpfr_subnormalize(result.get(), mpfr_check_range(result.get(), ternary, MPFR_RNDN), MPFR_RNDN);
  mpfr_set_emin(usual_min);
  mpfr_set_emax(usual_max);
  return round_to(mpfr_get_d(result.get(), MPFR_RNDN), output);
}

// An operation that MPFR reports as inexact is done again with more bits, so none rounds.
class ExactSum {
 public:
  void add_product(double x, double y) {
    mpfr_set_d(x_.get(), x, MPFR_RNDN);
    mpfr_set_d(y_.get(), y, MPFR_RNDN);
    mpfr_mul(product_.get(), x_.get(), y_.get(), MPFR_RNDN);
    apply(mpfr_add, product_.get());
  }

  void add_products(std::span<const double> x, std::span<const double> y) {
    for (std::size_t i = 0; i < x.size(); ++i) add_product(x[i], y[i]);
  }

  void multiply(double factor) { apply(mpfr_mul_d, factor); }

  mpfr_srcptr value() {
    if (mpfr_zero_p(sum_.get())) mpfr_set_zero(sum_.get(), 1);
    return sum_.get();
  }

  std::uint64_t round(DType output) { return round_once(mpfr_set, value(), output); }

 private:
  template <class Operation, class Operand>
  void apply(Operation operation, Operand operand) {
    while (operation(next_.get(), sum_.get(), operand, MPFR_RNDN) != 0) {
      mpfr_set_prec(next_.get(), 2 * mpfr_get_prec(next_.get()));
    }
    mpfr_swap(sum_.get(), next_.get());
  }

  Real x_{kDoubleBits};
  Real y_{kDoubleBits};
  Real product_{2 * kDoubleBits};
  Real sum_{2 * kDoubleBits};
  Real next_{2 * kDoubleBits};
};

}  // namespace

std::uint64_t exact_sum(std::span<const double> x, DType output) {
  ExactSum sum;
  for (const double term : x) sum.add_product(term, 1);
  return sum.round(output);
}

std::uint64_t exact_asum(std::span<const double> x, DType output) {
  ExactSum sum;
  for (const double term : x) sum.add_product(std::abs(term), 1);
  return sum.round(output);
}

std::uint64_t exact_dot(std::span<const double> x, std::span<const double> y, DType output) {
  return exact_gemv_element(x, y, {}, output);
}

std::uint64_t exact_nrm2(std::span<const double> x, DType output) {
  ExactSum squares;
  squares.add_products(x, x);
  return round_once(mpfr_sqrt, squares.value(), output);
}

std::uint64_t exact_gemv_element(std::span<const double> row, std::span<const double> x,
                                 const Epilogue& epilogue, DType output) {
  ExactSum sum;
  if (epilogue.alpha != 0) {
    sum.add_products(row, x);
    sum.multiply(epilogue.alpha);
  }
  if (epilogue.beta != 0) sum.add_product(epilogue.beta, epilogue.old);
  sum.add_product(epilogue.bias, 1);
  return sum.round(output);
}

void exact_gemm(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
                const GemmOptions& options, std::int64_t first_row) {
  const ConstVectorView bias = options.bias.value_or(ConstVectorView{});
  const ConstMatrixView bias_row{bias.data, bias.dtype, 1, bias.size, 0, bias.stride};
  for (std::int64_t col = 0; col < c.cols; ++col) {
    const std::vector<double> column = row_values(b.transposed(), col);
    Epilogue epilogue{options.alpha, options.beta, 0, options.bias ? element(bias_row, 0, col) : 0};
    for (std::int64_t row = first_row; row < c.rows; ++row) {
      if (options.beta != 0) epilogue.old = element(c, row, col);
      set_element(c, row, col, exact_gemv_element(row_values(a, row), column, epilogue, c.dtype));
    }
  }
}

double dot_error(std::span<const double> a, std::span<const double> b, double sum) {
  ExactSum difference;
  difference.add_products(a, b);
  difference.add_product(sum, -1);
  return std::abs(mpfr_get_d(difference.value(), MPFR_RNDA));
}

}  // namespace repro::reference
