#include <algorithm>
#include <bit>

#include "bench/power/checks/exact.hpp"
#include "reference/exact_mpfr.hpp"
#include "reference/rows_mpfr.hpp"

namespace repro::bench::power {

std::optional<double> exact_dot(std::span<const double> x, std::span<const double> y) {
  return std::bit_cast<double>(reference::exact_dot(x, y, DType::f64));
}

std::vector<double> exact_row(cases::RowFunction function, const std::vector<double>& x) {
  if (function == cases::RowFunction::argmax)
    return {std::bit_cast<double>(std::ranges::max_element(x) - x.begin())};
  const reference::NormTerms terms{function == cases::RowFunction::layer_norm, NormOptions{}.epsilon, {}, {}};
  std::vector<double> values;
  for (const reference::Bounded& result : reference::true_results(function, x, terms, DType::f64))
    values.push_back(static_cast<double>(result.value));
  return values;
}

}  // namespace repro::bench::power
