// What an elementwise call computes.
#pragma once

#include "kernels/arith/dispatch.hpp"
#include "kernels/arith/host_device.hpp"
#include "repro/elementwise.hpp"

namespace repro::elementwise {

// Kernels take ranges of these. Those of Unary and of Binary are in their own order.
enum class Formula : std::uint8_t {
  // Arithmetic, of one argument
  copy,
  square,
  negate,
  abs,
  reciprocal,
  sqrt,
  // Functions of one argument
  rsqrt,
  exp,
  exp2,
  expm1,
  log,
  log2,
  log1p,
  tanh,
  sin,
  cos,
  erf,
  cube,
  // Arithmetic, of two
  add,
  subtract,
  multiply,
  divide,
  maximum,
  minimum,
  // Others, of two
  pow,
  gated,
};

constexpr Formula formula_of(Unary function) {
  return static_cast<Formula>(static_cast<int>(Formula::negate) + static_cast<int>(function));
}
constexpr Formula formula_of(Binary function) {
  return static_cast<Formula>(static_cast<int>(Formula::add) + static_cast<int>(function));
}
static_assert(formula_of(Unary::erf) == Formula::erf && formula_of(Binary::pow) == Formula::pow);

// Whether it is one IEEE operation.
REPRO_HOST_DEVICE constexpr bool is_arithmetic(Formula formula) {
  return formula <= Formula::sqrt || (formula >= Formula::add && formula <= Formula::minimum);
}

// Calls `work` with the formula, which is from kFirst to kLast, as a compile-time constant.
template <Formula kFirst, Formula kLast, class Work>
REPRO_HOST_DEVICE void with_formula(Formula formula, const Work& work) {
  if constexpr (kFirst == kLast) {
    work(arith::Constant<kFirst>{});
  } else {
    constexpr int kMiddle = (static_cast<int>(kFirst) + static_cast<int>(kLast)) / 2;
    if (static_cast<int>(formula) <= kMiddle) {
      with_formula<kFirst, static_cast<Formula>(kMiddle)>(formula, work);
    } else {
      with_formula<static_cast<Formula>(kMiddle + 1), kLast>(formula, work);
    }
  }
}

template <class Work>
REPRO_HOST_DEVICE void with_arithmetic(Formula formula, const Work& work) {
  if (formula <= Formula::sqrt) return with_formula<Formula::copy, Formula::sqrt>(formula, work);
  with_formula<Formula::add, Formula::minimum>(formula, work);
}

}  // namespace repro::elementwise
