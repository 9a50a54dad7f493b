#include "reference/error_bound.hpp"

#include <mpfr.h>

#include <algorithm>
#include <cmath>

#include "reference/ordered_model.hpp"

namespace repro::reference {

double dot_error(std::span<const double> a, std::span<const double> b, double sum) {
  // Products of 16-bit numbers lie between 2^-266 and 2^256, so no addition rounds.
  constexpr mpfr_prec_t kExactBits = 640;
  mpfr_t difference;
  mpfr_init2(difference, kExactBits);
  mpfr_set_d(difference, -sum, MPFR_RNDN);
  for (std::size_t k = 0; k < a.size(); ++k) mpfr_add_d(difference, difference, a[k] * b[k], MPFR_RNDN);
  const double error = std::abs(mpfr_get_d(difference, MPFR_RNDA));
  mpfr_clear(difference);
  return error;
}

double dot_error_bound(Arithmetic arithmetic, DType input, std::span<const double> a,
                       std::span<const double> b, std::int64_t split_k) {
  const double least_normal = input == DType::f16 ? 0x1p-14 : 0x1p-126;
  const auto size = [&](double value) { return value == 0 ? 0 : std::max(std::abs(value), least_normal); };
  double total = 0;
  for (std::size_t k = 0; k < a.size(); ++k) total += size(a[k]) * size(b[k]);

  const double block_length = arithmetic == Arithmetic::hopper ? 16 : 8;
  const double block_error = arithmetic == Arithmetic::hopper ? 21 * 0x1p-25 : 11 * 0x1p-24;
  const double leaf_blocks = static_cast<double>(leaf_length(std::ssize(a), split_k)) / block_length;
  return (block_error * leaf_blocks + 0x1p-23 * std::log2(split_k)) * total +
         0x1p-146 * std::ceil(static_cast<double>(a.size()) / block_length);
}

}  // namespace repro::reference
