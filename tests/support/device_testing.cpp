#include "tests/support/device_testing.hpp"

#include <fmt/format.h>

#include <cfenv>
#include <cstdlib>
#include <cstring>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "reference/formats.hpp"
#include "src/core/backend.hpp"
#include "tests/support/needs.hpp"

namespace repro::tests {

::testing::AssertionResult same_bits(const HostMatrix& actual, const HostMatrix& expected) {
  if (actual.bytes().size() != expected.bytes().size()) {
    return ::testing::AssertionFailure() << "the sizes differ";
  }
  if (std::memcmp(actual.bytes().data(), expected.bytes().data(), actual.bytes().size()) == 0) {
    return ::testing::AssertionSuccess();
  }
  const ConstMatrixView view = expected.view();
  std::int64_t count = 0;
  std::string first;
  for (std::int64_t row = 0; row < expected.all_rows(); ++row) {
    for (std::int64_t col = 0; col < view.cols; ++col) {
      const std::uint64_t got = actual.bits(row, col);
      const std::uint64_t want = expected.bits(row, col);
      if (got == want || count++ > 0) continue;
      first = fmt::format("({}, {}) is {:#x} ({}), not {:#x} ({})", row, col, got,
                          reference::value_of(got, view.dtype), want, reference::value_of(want, view.dtype));
    }
  }
  if (count == 0) return ::testing::AssertionFailure() << "the padding was written";
  return ::testing::AssertionFailure()
         << count << " of " << expected.all_rows() * view.cols << " differ; " << first;
}

::testing::AssertionResult same_outputs(const Outputs& actual, const Outputs& expected) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    ::testing::AssertionResult same = same_bits(actual.at(i), expected[i]);
    if (!same) return same << " in output " << i;
  }
  return ::testing::AssertionSuccess();
}

std::optional<std::filesystem::path> test_data(const std::string& name) {
  const char* folder = std::getenv("REPRO_TEST_DATA");
  if (folder != nullptr && *folder != '\0') return std::filesystem::path(folder) / name;
  if (is_required("data")) ADD_FAILURE() << "REPRO_TEST_REQUIRE lists data, but REPRO_TEST_DATA is not set";
  return std::nullopt;
}

::testing::Matcher<std::function<void()>> fails_with(Status status, const std::string& text) {
  return ::testing::Throws<Error>(
      ::testing::AllOf(::testing::Property(&Error::status, status),
                       ::testing::Property(&Error::what, ::testing::HasSubstr(text))));
}

void in_each_float_environment(const std::function<void()>& body) {
  for (const int rounding : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    std::fesetround(rounding);
#ifdef __x86_64__
    constexpr unsigned kFlushSubnormals = 0x8040;
    constexpr unsigned kExceptionFlags = 0x3F;
    const unsigned control = _mm_getcsr() | kFlushSubnormals;
    _mm_setcsr(control);
#endif
    EXPECT_NO_THROW(body());
#ifdef __x86_64__
    EXPECT_EQ(_mm_getcsr() | kExceptionFlags, control | kExceptionFlags);
#endif
    EXPECT_EQ(std::fegetround(), rounding);
    std::fesetenv(FE_DFL_ENV);
  }
}

Arithmetic DeviceTest::arithmetic() const {
  const core::Gpu* const gpu = core::Backend::of(context()).gpu();
  return gpu != nullptr && !gpu->arithmetic() ? Arithmetic::ieee : context().default_arithmetic(DType::bf16);
}

void DeviceTest::open(Device device) {
  if (device == Device::cuda) REPRO_NEEDS_GPU();
  device_ = device;
  context_ = std::make_unique<Context>(support::make_context(device));
}

}  // namespace repro::tests
