#include "reference/elementwise/model.hpp"

#include <mpfr.h>

#include <bit>
#include <cmath>
#include <stdexcept>

#include "reference/formats.hpp"
#include "reference/rows_model.hpp"

namespace repro::reference {
namespace {

// The value is cut to 53 bits, and the last of them is set if any later one is.
template <class Function>
double with_sticky_bit(double x, double y, const Function& function) {
  mpfr_t left, right, result;
  mpfr_inits2(53, left, right, result, nullptr);
  mpfr_set_d(left, x, MPFR_RNDN);
  mpfr_set_d(right, y, MPFR_RNDN);
  const bool inexact = function(result, left, right, MPFR_RNDZ) != 0;
  const double cut = mpfr_get_d(result, MPFR_RNDZ);
  mpfr_clears(left, right, result, nullptr);
  return inexact ? std::bit_cast<double>(std::bit_cast<std::uint64_t>(cut) | 1) : cut;
}

double by_mpfr(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), double x) {
  return with_sticky_bit(x, 0, [=](mpfr_ptr result, mpfr_srcptr argument, mpfr_srcptr, mpfr_rnd_t rounding) {
    return function(result, argument, rounding);
  });
}

double nearest_in(DType dtype, double value) { return value_of(round_to(value, dtype), dtype); }

}  // namespace

double true_value(Unary function, double x) {
  switch (function) {
    case Unary::negate:
    case Unary::abs: break;
    case Unary::reciprocal: return true_value(Binary::divide, 1, x);
    case Unary::sqrt: return by_mpfr(mpfr_sqrt, x);
    // For -0, IEEE 754 has minus infinity and MPFR has plus.
    case Unary::rsqrt: return x == 0 ? 1 / x : by_mpfr(mpfr_rec_sqrt, x);
    case Unary::exp: return by_mpfr(mpfr_exp, x);
    case Unary::exp2: return by_mpfr(mpfr_exp2, x);
    case Unary::expm1: return by_mpfr(mpfr_expm1, x);
    case Unary::log: return by_mpfr(mpfr_log, x);
    case Unary::log2: return by_mpfr(mpfr_log2, x);
    case Unary::log1p: return by_mpfr(mpfr_log1p, x);
    case Unary::tanh: return by_mpfr(mpfr_tanh, x);
    case Unary::sin: return by_mpfr(mpfr_sin, x);
    case Unary::cos: return by_mpfr(mpfr_cos, x);
    case Unary::erf: return by_mpfr(mpfr_erf, x);
  }
  return value_in_f64(function, x);
}

double true_value(Binary function, double x, double y) {
  switch (function) {
    case Binary::add: return with_sticky_bit(x, y, mpfr_add);
    case Binary::subtract: return with_sticky_bit(x, y, mpfr_sub);
    case Binary::multiply: return with_sticky_bit(x, y, mpfr_mul);
    case Binary::divide: return with_sticky_bit(x, y, mpfr_div);
    case Binary::pow: return with_sticky_bit(x, y, mpfr_pow);
    case Binary::maximum:
    case Binary::minimum: break;
  }
  return value_in_f64(function, x, y);
}

double value_in_f64(Unary function, double x) {
  if (function == Unary::negate) return -x;
  if (function == Unary::abs) return std::abs(x);
  if (function == Unary::reciprocal) return 1 / x;
  if (function == Unary::sqrt) return std::sqrt(x);
  throw std::invalid_argument("the function is not defined in f64");
}

double value_in_f64(Binary function, double x, double y) {
  const bool x_is_less = x < y || (x == y && std::signbit(x));
  switch (function) {
    case Binary::add: return x + y;
    case Binary::subtract: return x - y;
    case Binary::multiply: return x * y;
    case Binary::divide: return x / y;
    case Binary::maximum: return std::isunordered(x, y) ? NAN : x_is_less ? y : x;
    case Binary::minimum: return std::isunordered(x, y) ? NAN : x_is_less ? x : y;
    case Binary::pow: break;
  }
  throw std::invalid_argument("the function is not defined in f64");
}

double model_gated(Activation function, double gate, double up, DType dtype) {
  return nearest_in(dtype, RowModel<float>::activate(function, {gate})[0]) * up;
}

Turn turn_at(std::int64_t position, double frequency) {
  const float angle = static_cast<float>(position) * static_cast<float>(frequency);
  return {nearest_in(DType::f32, true_value(Unary::cos, angle)),
          nearest_in(DType::f32, true_value(Unary::sin, angle))};
}

std::vector<double> model_rope(const std::vector<double>& head, const std::vector<Turn>& turns, DType dtype,
                               const RopeOptions& options) {
  const auto product = [&](double left, double right) {
    const double in_f32 = nearest_in(DType::f32, left * right);
    return options.round_each_step ? nearest_in(dtype, in_f32) : in_f32;
  };
  const double scale = nearest_in(DType::f32, options.scale);
  std::vector<double> turned(2 * turns.size());
  for (std::size_t pair = 0; pair < turns.size(); ++pair) {
    const std::size_t first = options.pairing == Pairing::halves ? pair : 2 * pair;
    const std::size_t second = first + (options.pairing == Pairing::halves ? turns.size() : 1);
    const double cos = product(turns[pair].cos, scale);
    const double sin = product(turns[pair].sin, scale);
    turned[first] = nearest_in(DType::f32, product(head[first], cos) - product(head[second], sin));
    turned[second] = nearest_in(DType::f32, product(head[second], cos) + product(head[first], sin));
  }
  return turned;
}

}  // namespace repro::reference
