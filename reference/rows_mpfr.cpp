#include "reference/rows_mpfr.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "reference/big.hpp"

namespace repro::reference {
namespace {

// The letters of the manual.
struct Units {
  Units(DType working, std::size_t length)
      : u(working == DType::f64 ? 0x1p-53L : 0x1p-24L),
        least(working == DType::f64 ? 0x1p-1074L : 0x1p-149L),
        levels(std::bit_width(length - 1)) {}

  long double u;
  long double least;
  long double levels;
};

template <class Term>
Big mean_of(const Row& x, const Term& term) {
  Big sum;
  for (const double value : x) sum = sum + term(value);
  return sum / static_cast<double>(x.size());
}

Big sigmoid(const Big& x) { return 1 / (1 + (0 - x).then(mpfr_exp)); }

Bounded true_mean(const Row& x, DType working) {
  const Units units(working, x.size());
  const long double size = mean_of(x, [](double value) { return std::abs(value); }).rounded();
  return {mean_of(x, std::identity{}).rounded(), (units.levels + 3) * units.u * size + units.least};
}

std::vector<Bounded> true_norm(const Row& x, const NormTerms& terms, DType working) {
  const Units units(working, x.size());
  const Big centre = terms.centred ? mean_of(x, std::identity{}) : 0;
  const Big variance = mean_of(x, [&](const Big& value) { return (value - centre).then(mpfr_sqr); });
  const Big rstd = (variance + terms.epsilon).then(mpfr_rec_sqrt);
  const long double drift = terms.centred ? true_mean(x, working).bound * rstd.rounded() : 0;
  const long double relative = (units.levels / 2 + 9) * units.u + drift * drift;
  std::vector<Bounded> results;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double weight = terms.weight.empty() ? 1 : terms.weight[i];
    const Big scaled = (x[i] - centre) * rstd * weight;
    const Big out = scaled + (terms.bias.empty() ? 0 : terms.bias[i]);
    results.push_back({out.rounded(),
                       relative * scaled.magnitude() + drift * std::abs(weight) + units.u * out.magnitude()});
  }
  return results;
}

// Softmax, its logarithm, or logsumexp.
std::vector<Bounded> true_shares(cases::RowFunction function, const Row& x, DType working) {
  const Units units(working, x.size());
  const double greatest = std::ranges::max(x);
  const Big mean = mean_of(x, [&](const Big& value) { return (value - greatest).then(mpfr_exp); });
  const Big log = (mean * static_cast<double>(x.size())).then(mpfr_log);
  const auto logarithm = [&](const Big& out, int roundings) {
    return Bounded{out.rounded(), (roundings * out.magnitude() + 3 * units.levels + 4) * units.u};
  };
  if (function == cases::RowFunction::logsumexp) return {logarithm(greatest + log, 1)};
  std::vector<Bounded> results;
  for (const double value : x) {
    const Big out = Big(value) - greatest - log;
    if (function == cases::RowFunction::log_softmax) {
      results.push_back(logarithm(out, 2));
    } else {
      const long double share = out.then(mpfr_exp).rounded();
      results.push_back({share, (greatest - value + 2 * units.levels + 6) * units.u * share + units.least});
    }
  }
  return results;
}

Bounded true_activation(Activation function, double x, DType working) {
  const Units units(working, 1);
  const auto within = [&](const Big& out, long double roundings) {
    return Bounded{out.rounded(), roundings * units.u * out.magnitude() + (1 + std::abs(x)) * units.least};
  };
  if (function == Activation::sigmoid) return within(sigmoid(x), 4);
  if (function == Activation::silu) return within(x * sigmoid(x), 5);
  if (function == Activation::gelu) return within(x * (-x / Big(2).then(mpfr_sqrt)).then(mpfr_erfc) / 2, 12);
  const Big inner = (8 / Big(-1).then(mpfr_acos)).then(mpfr_sqrt) * (x + Big(44715) / 1e6 * x * x * x);
  return within(x * sigmoid(inner), 6 + 4 * std::max(-inner.rounded(), 0.0L));
}

}  // namespace

std::vector<Bounded> true_results(cases::RowFunction function, const Row& x, const NormTerms& terms,
                                  DType working) {
  if (function == cases::RowFunction::mean) return {true_mean(x, working)};
  if (is_norm(function)) return true_norm(x, terms, working);
  if (!is_activation(function)) return true_shares(function, x, working);
  std::vector<Bounded> results;
  for (const double value : x) results.push_back(true_activation(activation_of(function), value, working));
  return results;
}

}  // namespace repro::reference
