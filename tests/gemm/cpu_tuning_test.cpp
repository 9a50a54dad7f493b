// Every SIMD target and thread count, in both arithmetics.
#include <thread>

#include "reference/formats.hpp"
#include "src/support/golden.hpp"
#include "tests/support/cpu_targets.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

class CpuTarget : public CpuTargetTest {
 protected:
  HostMatrix run(Sample sample, Arithmetic arithmetic) {
    sample.spec.arithmetic = arithmetic;
    return PlacedSample(sample, Device::cpu).run(context);
  }

  void expect_models_bits(const Sample& sample) {
    for (const Arithmetic arithmetic : kArithmetics) {
      EXPECT_TRUE(same_bits(run(sample, arithmetic), model_result(sample, arithmetic)))
          << name(arithmetic) << ", " << describe(sample.spec);
    }
  }
};
REPRO_RUN_ON_EACH_CPU_TARGET(CpuTarget);

TEST_P(CpuTarget, MatchesTheGoldenFingerprints) {
  for (const support::GoldenCase& golden : support::golden_cases()) {
    for (const Arithmetic arithmetic : kArithmetics) {
      EXPECT_EQ(run(Sample(golden.spec), arithmetic).fingerprint(), golden.fingerprint(arithmetic))
          << name(arithmetic) << ", " << describe(golden.spec);
    }
  }
}

TEST_P(CpuTarget, GivesTheModelsBitsForRandomCalls) {
  for (std::uint64_t seed = 1000; seed < 1200; ++seed) expect_models_bits(Sample(random_spec(seed, 100)));
}

// Rows and columns of every scale put blocks on both sides of each limit of the SIMD path.
TEST_P(CpuTarget, GivesTheModelsBitsAtEveryExponent) {
  constexpr int kScales = 135;
  for (const Values values : {Values::normal, Values::near_two, Values::sparse, Values::spread}) {
    Sample sample({.m = kScales, .n = kScales, .k = 48, .values = values});
    const auto rescaled = [](std::uint64_t bits, int exponent) {
      return std::ldexp(reference::value_of(bits, DType::bf16), exponent);
    };
    for (int i = 0; i < kScales; ++i) {
      for (int k = 0; k < 48; ++k) {
        sample.a.set(i, k, rescaled(sample.a.bits(i, k), 2 * i - kScales));
        sample.b.set(k, i, rescaled(sample.b.bits(k, i), i - kScales / 2));
      }
    }
    expect_models_bits(sample);
  }
}

TEST_P(CpuTarget, GivesTheModelsBitsWhereTheSumPassesInt32) {
  for (const DType input : kInputTypes) {
    for (const float sign : {1.0F, -1.0F}) {
      Sample sample({.m = 8, .n = 40, .k = 32, .input = input, .values = Values::near_two});
      // The first block leaves a c just below 2, which has the exponent of the second block's products.
      for (int j = 0; j < 40; ++j) {
        for (int k = 0; k < 32; ++k) {
          sample.b.set(k, j,
                       sign * (k == 0   ? 1.0F
                               : k < 16 ? 0.0F
                                        : 2 - static_cast<float>(1 + j % 5) * 0x1p-7F));
        }
      }
      expect_models_bits(sample);
    }
  }
}

TEST(CpuThreads, ChangeNoBit) {
  const Sample sample({.m = 300, .n = 530, .k = 140, .split_k = 4, .beta = 1});
  const HostMatrix expected = model_result(sample, Arithmetic::hopper);
  for (const int threads : {1, 2, 3, 16, 200}) {
    EXPECT_TRUE(
        same_bits(PlacedSample(sample, Device::cpu).run(Context::cpu({.threads = threads})), expected))
        << threads;
  }
}

TEST(CpuThreads, MayShareAContext) {
  const Context context = Context::cpu({.threads = 3});
  std::vector<std::jthread> callers(4);
  for (std::uint64_t caller = 0; caller < callers.size(); ++caller) {
    callers[caller] = std::jthread([&context, caller] {
      for (std::uint64_t call = 0; call < 30; ++call) {
        const Sample sample(random_spec(100 * caller + call, 80));
        EXPECT_TRUE(same_bits(PlacedSample(sample, Device::cpu).run(context),
                              model_result(sample, Arithmetic::hopper)));
      }
    });
  }
}

}  // namespace
}  // namespace repro::tests
