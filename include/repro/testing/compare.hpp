/// @file
/// Comparisons, with the report of `repro-check diff`.
#pragma once

#include <cstdint>
#include <ostream>
#include <string>

#include "repro/testing/host_tensor.hpp"

namespace repro {

/// What every check returns. It converts to `passed`, and prints as `report`.
struct [[nodiscard]] CheckResult {
  /// Whether the check passed.
  bool passed = false;
  /// For people: what was tried, and what differed. Its wording may change between releases.
  std::string report;

  /// The same as `passed`.
  explicit operator bool() const { return passed; }

  /// Prints the report.
  friend std::ostream& operator<<(std::ostream& out, const CheckResult& result) {
    return out << result.report;
  }
};

/// Passes if the types, the shapes and all bits are equal. So a NaN matches itself, and +0 does not match -0.
CheckResult check_bits(const HostTensor& actual, const HostTensor& expected);

/// Passes if the types and shapes are equal, and each pair is at most `ulps` values of that type apart. +0
/// matches -0, a NaN matches any NaN, and an infinity matches only itself. Booleans must be equal.
CheckResult check_ulps(const HostTensor& actual, const HostTensor& expected, std::uint64_t ulps);

}  // namespace repro
