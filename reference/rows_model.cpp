#include "reference/rows_model.hpp"

#include <algorithm>
#include <cmath>

#include "reference/elementary_model.hpp"
#include "reference/formats.hpp"
#include "reference/ordered_tree.hpp"

namespace repro::reference {
namespace {

template <class Real>
struct Steps : ElementaryModel<Real> {
  using Known = arith::Constants<Real>;
  using ElementaryModel<Real>::exp;
  using ElementaryModel<Real>::horner;

  template <class Function>
  static Row each(Row row, const Function& function) {
    for (double& value : row) value = function(static_cast<Real>(value));
    return row;
  }

  static Real sum(const Row& terms) {
    constexpr DType kType = dtype_of<Real>();
    return static_cast<Real>(value_of(ordered_sum(terms, kType, kType), kType));
  }

  static Real sigmoid(Real x) {
    const Real e = exp(-std::abs(x));
    return (x < 0 ? e : 1) / (1 + e);
  }

  static Real normal_distribution(Real x) {
    const Real a = std::abs(x);
    if (a > Known::kTailEnd) return x < 0 ? 0 : 1;
    const Real h = -a / 2 * a;
    const Real density = std::fma(exp(h), std::fma(-a / 2, a, -h), exp(h));
    const Real t = 1 / (a + 4);
    const Real tail = horner(Known::kTail, (a - 4) * t) * t * density;
    return x < 0 ? tail : 1 - tail;
  }

  static Real greatest(const Row& x) {
    const Real found = x.empty() ? -INFINITY : static_cast<Real>(x[model_argmax(x)]);
    return found == 0 ? 0 : found;
  }

  static Row shares(const Row& x) {
    return each(x, [m = greatest(x)](Real value) { return exp(value - m); });
  }
};

}  // namespace

std::int64_t model_argmax(const Row& x) {
  const auto nan = std::ranges::find_if(x, [](double value) { return std::isnan(value); });
  return (nan != x.end() ? nan : std::ranges::max_element(x)) - x.begin();
}

template <class Real>
double RowModel<Real>::mean(const Row& x) {
  return Steps<Real>::sum(x) / static_cast<Real>(x.size());
}

template <class Real>
Normalised RowModel<Real>::normalise(const Row& x, const NormTerms& terms) {
  const auto centre = static_cast<Real>(terms.centred ? mean(x) : 0);
  Row out = Steps<Real>::each(x, [&](Real value) { return value - centre; });
  const auto squares = [&](Real s) {
    return Steps<Real>::sum(Steps<Real>::each(out, [s](Real d) { return (d * s) * (d * s); }));
  };
  const Real s = squares(1) != INFINITY ? 1 : std::ldexp(Real{1}, sizeof(Real) == 8 ? -768 : -96);
  const Real variance = squares(s) / static_cast<Real>(x.size());
  const Real rstd = 1 / std::sqrt(variance + static_cast<Real>(terms.epsilon) * s * s) * s;
  for (std::size_t i = 0; i < out.size(); ++i) {
    Real value = static_cast<Real>(out[i]) * rstd;
    if (const auto type = terms.rounded_into)
      value = static_cast<Real>(value_of(round_to(value, *type), *type));
    if (!terms.weight.empty()) value *= static_cast<Real>(terms.weight[i]);
    if (!terms.bias.empty()) value += static_cast<Real>(terms.bias[i]);
    out[i] = value;
  }
  return {out, centre, rstd};
}

template <class Real>
Row RowModel<Real>::softmax(const Row& x, bool zero_masked_rows) {
  if (zero_masked_rows && Steps<Real>::greatest(x) == -INFINITY) return Row(x.size(), 0.0);
  const Row shares = Steps<Real>::shares(x);
  return Steps<Real>::each(shares, [factor = 1 / Steps<Real>::sum(shares)](Real e) { return e * factor; });
}

template <class Real>
Row RowModel<Real>::log_softmax(const Row& x) {
  const Real log = Steps<Real>::log(Steps<Real>::sum(Steps<Real>::shares(x)));
  return Steps<Real>::each(x, [log, m = Steps<Real>::greatest(x)](Real value) { return (value - m) - log; });
}

template <class Real>
double RowModel<Real>::logsumexp(const Row& x) {
  const Real m = Steps<Real>::greatest(x);
  return std::isinf(m) ? m : m + Steps<Real>::log(Steps<Real>::sum(Steps<Real>::shares(x)));
}

template <class Real>
Row RowModel<Real>::activate(Activation function, const Row& x) {
  using Step = Steps<Real>;
  return Step::each(x, [function](Real value) -> Real {
    if (function == Activation::sigmoid) return Step::sigmoid(value);
    if (value == -INFINITY) return -0.0;
    if (function == Activation::silu) return value * Step::sigmoid(value);
    if (function == Activation::gelu) return value * Step::normal_distribution(value);
    return value * Step::sigmoid(value * Step::horner(Step::Known::kGeluTanh, value * value));
  });
}

template struct RowModel<float>;
template struct RowModel<double>;

}  // namespace repro::reference
