// Fingerprints of results that must never change. The tests hold the plain model, the CPU and the GPU to
// them.
#pragma once

#include <span>

#include "src/support/sample.hpp"

namespace repro::support {

struct GoldenCase {
  SampleSpec spec;
  std::uint64_t hopper;
  std::uint64_t ampere;

  [[nodiscard]] std::uint64_t fingerprint(Arithmetic arithmetic) const {
    return arithmetic == Arithmetic::hopper ? hopper : ampere;
  }
};

std::span<const GoldenCase> golden_cases();

}  // namespace repro::support
