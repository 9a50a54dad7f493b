// Runs a test on each device, for each of the two kinds of format, and in each way that the device has.
#pragma once

#include <map>

#include "src/core/backend.hpp"
#include "tests/weights/weights_testing.hpp"

namespace repro::tests {

// The kinds are apart so that one kernel's fault on a GPU need not hide the other's results.
struct WeightsRun {
  Device device;
  bool of_gguf;
};

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const WeightsRun& run, std::ostream* out) {
  *out << ::testing::PrintToString(run.device) << (run.of_gguf ? "_gguf" : "_decoded");
}

#define REPRO_RUN_ON_EACH_DEVICE_AND_KIND(Suite)                                          \
  INSTANTIATE_TEST_SUITE_P(                                                               \
      On, Suite,                                                                          \
      ::testing::Values(WeightsRun{Device::cpu, false}, WeightsRun{Device::cpu, true},    \
                        WeightsRun{Device::cuda, false}, WeightsRun{Device::cuda, true}), \
      ::testing::PrintToStringParamName())

class WeightsTest : public DeviceTest, public ::testing::WithParamInterface<WeightsRun> {
 protected:
  void SetUp() override { open(GetParam().device); }

  [[nodiscard]] static bool of_gguf() { return GetParam().of_gguf; }

  [[nodiscard]] static std::vector<WeightFormat> formats() {
    std::vector chosen(kWeightFormats.begin(), kWeightFormats.end());
    std::erase_if(chosen, [](WeightFormat format) { return weights::traits(format).is_gguf() != of_gguf(); });
    return chosen;
  }

  // `run` must give `expected` as the context chooses, and then on each SIMD target or with each plan.
  void expect_in_each_way(const Context& on, const WeightsSpec& spec, const HostMatrix& expected,
                          const std::function<HostMatrix()>& run) {
    std::string first;
    std::string others;
    int wrong = 0;
    const std::vector<Way> all = ways(spec);
    for (const Way& way : all) {
      core::Backend::of(on).tuning = way.tuning;
      ::testing::AssertionResult same = ::testing::AssertionFailure();
      try {
        same = same_bits(run(), expected);
      } catch (const std::exception& error) {
        throw std::runtime_error(describe(spec) + "; " + way.name + ": " + error.what());
      }
      if (same) continue;
      if (++wrong == 1) first = way.name + ": " + same.message();
      if (wrong > 1 && wrong <= kMostNamedWays) others += "; also " + way.name;
    }
    core::Backend::of(on).tuning = {};
    if (wrong == 0 || ++failures_[spec.format] > kMostFailuresOfFormat) return;
    ADD_FAILURE() << describe(spec) << "\n"
                  << wrong << " of " << all.size() << " ways are wrong; " << first << others;
  }

  void expect_bits(const WeightsSample& sample, const HostMatrix& expected) {
    PlacedWeights placed(sample, device());
    bool is_packed = false;
    expect_in_each_way(context(), sample.spec, expected, [&] {
      placed.out.reset();
      // Nothing waits between the packing and the call.
      if (!std::exchange(is_packed, true)) placed.pack(context());
      placed.call(context());
      return placed.out.read();
    });
  }

  void expect_models_bits(const WeightsSample& sample) {
    expect_bits(sample, expected_result(sample, arithmetic()));
  }
  void expect_models_bits(const WeightsSpec& spec) { expect_models_bits(WeightsSample(spec)); }

 private:
  static constexpr int kMostNamedWays = 4;
  static constexpr int kMostFailuresOfFormat = 3;

  struct Way {
    std::string name;
    core::Tuning tuning;
  };

  [[nodiscard]] std::vector<Way> ways([[maybe_unused]] const WeightsSpec& spec) const {
    std::vector<Way> all;
    const core::Gpu* gpu = core::Backend::of(context()).gpu();
    if (gpu == nullptr) {
      for (const cpu::Target target : cpu::supported_targets())
        all.push_back({std::string(name(target)), {.cpu_target = target}});
      return all;
    }
    all.push_back({"the planner's choice", {}});
    return all;
  }

  std::map<WeightFormat, int> failures_;
};

}  // namespace repro::tests
