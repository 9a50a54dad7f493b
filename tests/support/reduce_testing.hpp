// What the tests of reductions share.
#pragma once

#include "tests/support/device_testing.hpp"
#include "tests/support/reduction_cases.hpp"

namespace repro::tests {

// In each mode that is offered.
inline void expect_references_bits(const ReductionSample& sample, const Context& context, Device device) {
  PlacedReduction placed(sample, device);
  for (const Mode mode : kModes) {
    if (!is_offered(sample.spec, mode)) continue;
    EXPECT_TRUE(same_bits(placed.run(context, mode),
                          expected_result(sample, mode, context.default_arithmetic(DType::bf16))))
        << name(mode) << " " << describe(sample.spec);
  }
}

class ReductionTest : public DeviceTest {
 protected:
  [[nodiscard]] HostMatrix run(const ReductionSample& sample, Mode mode) const {
    return PlacedReduction(sample, device()).run(context(), mode);
  }

  void expect_references_bits(const ReductionSample& sample) const {
    tests::expect_references_bits(sample, context(), device());
  }
  void expect_references_bits(const ReductionSpec& spec) const {
    expect_references_bits(ReductionSample(spec));
  }
};

}  // namespace repro::tests
