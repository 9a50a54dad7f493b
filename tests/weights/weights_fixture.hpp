// Runs a test on each device, for each of the two kinds of format, and in each way that the device has.
#pragma once

#include <map>
#include <set>

#include "src/cases/weights/ways.hpp"
#include "src/core/weights/plan.hpp"
#include "tests/support/gpus.hpp"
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
  void SetUp() override {
    open(GetParam().device);
    if (!IsSkipped() && !HasFailure()) kept_.emplace(device(), 1);
  }

  [[nodiscard]] static bool of_gguf() { return GetParam().of_gguf; }

  [[nodiscard]] static std::vector<WeightFormat> formats() {
    std::vector chosen(kWeightFormats.begin(), kWeightFormats.end());
    std::erase_if(chosen, [](WeightFormat format) { return weights::traits(format).is_gguf() != of_gguf(); });
    return chosen;
  }

  // `run` must give `expected` on each SIMD target, or with each plan that takes the call that is placed.
  void expect_in_each_way(const Context& on, const WeightsSpec& spec, const PlacedWeights& placed,
                          const HostMatrix& expected, const std::function<HostMatrix()>& run) {
    std::string first;
    std::string others;
    int wrong = 0;
    const std::vector<cases::Way> ways = ways_of(spec, placed);
    for (const cases::Way& way : ways) {
      core::Backend::of(on).tuning = way.tuning;
      ::testing::AssertionResult same = ::testing::AssertionFailure();
      try {
        same = same_bits(run(), expected);
      } catch (const std::exception& error) {
        throw std::runtime_error(describe(spec) + "; " + way.name + ": " + error.what());
      }
      if (same) continue;
      if (++wrong == 1) first = way.name + ": " + same.message();
      if (wrong > 1) others += "; " + way.name;
    }
    core::Backend::of(on).tuning = {};
    if (wrong == 0 || ++failures_[spec.format] > kMostFailuresOfFormat) return;
    ADD_FAILURE() << describe(spec) << "\n"
                  << wrong << " of " << ways.size() << " ways are wrong. " << first << others;
  }

  void expect_bits(const WeightsSample& sample, const HostMatrix& expected) {
    PlacedWeights placed(sample, device());
    bool is_packed = false;
    expect_in_each_way(context(), sample.spec, placed, expected, [&] {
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

  // Some plans take only some types and sizes. Without a GPU, this tells whether the calls so far would have
  // run each plan of an H200.
  void expect_every_plan_was_reached() const {
    for (const cuda::WeightsPlan& plan : core::all_weights_plans(formats().front(), gpu()))
      EXPECT_TRUE(reached_.contains(core::describe(plan))) << "no call suits " << core::describe(plan);
  }

 private:
  static constexpr int kMostFailuresOfFormat = 3;

  [[nodiscard]] core::Gpu gpu() const {
    if (device() == Device::cuda) return *core::Backend::of(context()).gpu();
    core::Gpu described = h200();
    described.shared_bytes_per_block = described.shared_bytes_per_sm - 1024;
    return described;
  }

  std::vector<cases::Way> ways_of(const WeightsSpec& spec, const PlacedWeights& placed) {
    std::vector<cases::Way> on_gpu{{"the only kernel", {}}};
    if (spec.multiplies()) {
      std::optional<ConstVectorView> ends;
      if (spec.use == WeightsUse::grouped) ends = support::first_row(placed.indices.view());
      const weights::ProductProblem problem =
          core::weight_product_call(core::Backend::of(context()), placed.a.view(), placed.packed(),
                                    placed.out.view(), ends, placed.options())
              .problem;
      if (problem.gemm.k > 0) on_gpu = cases::gpu_ways(problem, gpu());
    }
    for (const cases::Way& way : on_gpu) reached_.insert(way.name);
    return device() == Device::cuda ? on_gpu : cases::cpu_ways();
  }

  // While one small buffer lives, CUDA need not map memory afresh for each case's.
  std::optional<Buffer> kept_;
  std::map<WeightFormat, int> failures_;
  std::set<std::string> reached_;
};

}  // namespace repro::tests
