#include "bench/power/checks/exact.hpp"

namespace repro::bench::power {

std::optional<double> exact_dot(std::span<const double> /*x*/, std::span<const double> /*y*/) {
  return std::nullopt;
}

std::vector<double> exact_row(cases::RowFunction /*function*/, const std::vector<double>& /*x*/) {
  return {};
}

}  // namespace repro::bench::power
