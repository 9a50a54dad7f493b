#include <bit>

#include "bench/power/exact.hpp"
#include "reference/exact_mpfr.hpp"

namespace repro::bench::power {

std::optional<double> exact_dot(std::span<const double> x, std::span<const double> y) {
  return std::bit_cast<double>(reference::exact_dot(x, y, DType::f64));
}

}  // namespace repro::bench::power
