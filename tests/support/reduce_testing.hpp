// What the tests of reductions share.
#pragma once

#include "tests/support/device_testing.hpp"
#include "tests/support/reduction_cases.hpp"

namespace repro::tests {

class ReductionTest : public DeviceTest {
 protected:
  [[nodiscard]] HostMatrix run(const ReductionSample& sample, Mode mode) const {
    return PlacedReduction(sample, device()).run(context(), mode);
  }

  // In each mode that is offered.
  void expect_references_bits(const ReductionSample& sample) const {
    PlacedReduction placed(sample, device());
    for (const Mode mode : kModes) {
      if (!is_offered(sample.spec, mode)) continue;
      EXPECT_TRUE(same_bits(placed.run(context(), mode), expected_result(sample, mode, arithmetic())))
          << name(mode) << " " << describe(sample.spec);
    }
  }
  void expect_references_bits(const ReductionSpec& spec) const {
    expect_references_bits(ReductionSample(spec));
  }
};

}  // namespace repro::tests
