#include "repro/testing/compare.hpp"

#include "kernels/arith/float_environment.hpp"
#include "src/compare/describe.hpp"
#include "src/compare/streams.hpp"
#include "src/testing/tensor_info.hpp"

namespace repro {
namespace {

CheckResult check(const HostTensor& actual, const HostTensor& expected, const compare::Tolerance& tolerance) {
  // A program linked with -ffast-math takes subnormal numbers for zero.
  const cpu::DefaultFloatEnvironment environment;
  compare::MemoryStream actual_elements(actual.bytes());
  compare::MemoryStream expected_elements(expected.bytes());
  const compare::Difference difference =
      compare::compare_tensors(detail::info_of(actual), actual_elements, detail::info_of(expected),
                               expected_elements, {.tolerance = tolerance});
  return {difference.passes(), compare::describe(difference, "actual", "expected")};
}

}  // namespace

CheckResult check_bits(const HostTensor& actual, const HostTensor& expected) {
  return check(actual, expected, {});
}

CheckResult check_ulps(const HostTensor& actual, const HostTensor& expected, std::uint64_t ulps) {
  return check(actual, expected, {.ulp = ulps});
}

}  // namespace repro
