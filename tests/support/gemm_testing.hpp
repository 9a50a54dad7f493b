// What the GEMM tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <random>
#include <vector>

#include "repro/repro.hpp"
#include "src/support/sample.hpp"

namespace repro::support {
// NOLINTBEGIN(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(Device device, std::ostream* out) { *out << (device == Device::cpu ? "cpu" : "cuda"); }
inline void PrintTo(const SampleSpec& spec, std::ostream* out) { *out << describe(spec); }
// NOLINTEND(readability-identifier-naming)
}  // namespace repro::support

namespace repro::tests {

using support::Buffer;
using support::Device;
using support::HostMatrix;
using support::PlacedSample;
using support::Sample;
using support::SampleSpec;
using support::Storage;
using support::Values;

inline constexpr std::array kInputTypes{DType::bf16, DType::f16};
inline constexpr std::array kArithmetics{Arithmetic::hopper, Arithmetic::ampere};
inline constexpr std::array kAllValues{Values::normal, Values::spread, Values::near_two, Values::sparse,
                                       Values::tiny,   Values::huge,   Values::special,  Values::any_bits};
inline constexpr std::array kAllStorages{
    Storage::rows,    Storage::columns, Storage::misaligned_rows, Storage::misaligned_columns,
    Storage::strided, Storage::reversed};

// Compares the elements and the padding around them, and reports the first difference.
::testing::AssertionResult same_bits(const HostMatrix& actual, const HostMatrix& expected);

// The result by the plain model in reference/.
HostMatrix model_result(const Sample& sample, Arithmetic arithmetic);

// The result by the library's CPU path, for sizes that the model would take too long over.
HostMatrix cpu_result(const Sample& sample, Arithmetic arithmetic);

// Every field is drawn, with sizes up to `max_size` and more of them small.
SampleSpec random_spec(std::uint64_t seed, std::int64_t max_size);

// A file in the folder that REPRO_TEST_DATA names, if it is set.
std::optional<std::filesystem::path> test_data(const std::string& name);

// Matches a callable that throws repro::Error with this status, and a message that contains `text`.
::testing::Matcher<std::function<void()>> fails_with(Status status, const std::string& text);

// Skips where the device is missing.
class DeviceTest : public ::testing::Test {
 protected:
  void open(Device device);

  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] Arithmetic arithmetic() const { return context().default_arithmetic(DType::bf16); }
  [[nodiscard]] HostMatrix run(const Sample& sample) const {
    return PlacedSample(sample, device_).run(context());
  }
  void expect_models_bits(const Sample& sample) const;
  void expect_models_bits(const SampleSpec& spec) const { expect_models_bits(Sample(spec)); }

 private:
  Device device_ = Device::cpu;
  std::unique_ptr<Context> context_;
};

class GpuTest : public DeviceTest {
 protected:
  void SetUp() override { open(Device::cuda); }
};

class EachDeviceTest : public DeviceTest, public ::testing::WithParamInterface<Device> {
 protected:
  void SetUp() override { open(GetParam()); }
};

#define REPRO_RUN_ON_EACH_DEVICE(Suite)                                             \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::Values(Device::cpu, Device::cuda), \
                           ::testing::PrintToStringParamName())

}  // namespace repro::tests
