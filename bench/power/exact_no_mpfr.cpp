#include "bench/power/exact.hpp"

namespace repro::bench::power {

std::optional<double> exact_dot(std::span<const double> /*x*/, std::span<const double> /*y*/) {
  return std::nullopt;
}

}  // namespace repro::bench::power
