// Fixtures and checks for the tests of any operation.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <random>
#include <vector>

#include "repro/repro.hpp"
#include "src/cases/case.hpp"

namespace repro::support {
// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(Device device, std::ostream* out) { *out << (device == Device::cpu ? "cpu" : "cuda"); }
}  // namespace repro::support

namespace repro::tests {

using cases::Outputs;
using support::Buffer;
using support::Device;
using support::HostMatrix;
using support::Storage;
using support::Values;

// Compares the elements and the padding around them, and reports the first difference.
::testing::AssertionResult same_bits(const HostMatrix& actual, const HostMatrix& expected);
::testing::AssertionResult same_outputs(const Outputs& actual, const Outputs& expected);

// A file in the folder that REPRO_TEST_DATA names, if it is set. If not, and data is required, the test
// fails.
std::optional<std::filesystem::path> test_data(const std::string& name);

// Matches a callable that throws repro::Error with this status, and a message that contains `text`.
::testing::Matcher<std::function<void()>> fails_with(Status status, const std::string& text);

// Calls `body` under each directed rounding mode, with subnormals flushed to zero, and checks that it leaves
// those settings alone. Threads that it starts inherit them.
void in_each_float_environment(const std::function<void()>& body);

// Skips where the device is missing, unless a GPU is required.
class DeviceTest : public ::testing::Test {
 protected:
  void open(Device device);

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] const Context& context() const { return *context_; }
  // Of 16-bit inputs: `ieee` on a GPU whose tensor cores have none that we know.
  [[nodiscard]] Arithmetic arithmetic() const;

 private:
  Device device_ = Device::cpu;
  std::unique_ptr<Context> context_;
};

// Fixture is DeviceTest, or derives from it.
template <class Fixture>
class OnGpu : public Fixture {
 protected:
  void SetUp() override { this->open(Device::cuda); }
};

template <class Fixture>
class OnEachDevice : public Fixture, public ::testing::WithParamInterface<Device> {
 protected:
  void SetUp() override { this->open(GetParam()); }
};

#define REPRO_RUN_ON_EACH_DEVICE(Suite)                                             \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::Values(Device::cpu, Device::cuda), \
                           ::testing::PrintToStringParamName())

}  // namespace repro::tests
