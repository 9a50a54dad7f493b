// The CPU's exact GEMM on every SIMD target: its paths, and inputs that need all of its bounds.
#include <map>

#include "tests/support/cpu_targets.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

// One output: alpha * (a . b) + old + bias.
struct LoneOutput {
  DType input;
  DType output;
  std::vector<double> a;
  std::vector<double> b;
  double alpha = 1;
  double old = 0;
  double bias = 0;
};

class CpuExactGemm : public CpuTargetTest {
 protected:
  // Returns how many outputs were recomputed.
  std::uint64_t expect_mpfrs_bits(Sample sample) {
    sample.spec.mode = Mode::exact;
    std::uint64_t recomputed = 0;
    core::Tuning& tuning = core::Backend::of(context).tuning;
    tuning.recomputed = &recomputed;
    EXPECT_TRUE(
        same_bits(PlacedSample(sample, Device::cpu).run(context), model_result(sample, Arithmetic::hopper)))
        << describe(sample.spec);
    tuning.recomputed = nullptr;
    return recomputed;
  }

  // Copies of the output fill a tile that is too tall to be thin. All must be left in doubt.
  void expect_doubt(const LoneOutput& one) {
    constexpr int kSide = 5;
    Sample sample({.m = kSide,
                   .n = kSide,
                   .k = std::ssize(one.a),
                   .input = one.input,
                   .output = one.output,
                   .alpha = one.alpha,
                   .beta = 1,
                   .bias = DType::f64});
    for (int line = 0; line < kSide; ++line) {
      for (int k = 0; k < std::ssize(one.a); ++k) {
        sample.a.set(line, k, one.a[k]);
        sample.b.set(k, line, one.b[k]);
      }
    }
    sample.c.fill(one.old);
    sample.bias.fill(one.bias);
    EXPECT_EQ(expect_mpfrs_bits(sample), kSide * kSide);
  }
};
REPRO_RUN_ON_EACH_CPU_TARGET(CpuExactGemm);

std::vector<double> first_and_rest(double first, double rest, int length) {
  std::vector<double> line(length, rest);
  line.front() = first;
  return line;
}

TEST_P(CpuExactGemm, GivesMpfrsBitsForRandomCalls) {
  for (std::uint64_t seed = 7000; seed < 7200; ++seed) {
    expect_mpfrs_bits(Sample(random_spec(seed, 50, Arithmetic::hopper, Mode::exact)));
  }
}

// Past a slab, a part, a run of a dot, a band of lines, a tile, and the outputs that are recomputed together.
TEST_P(CpuExactGemm, GivesMpfrsBitsAcrossBlocks) {
  using Shape = std::array<std::int64_t, 3>;
  for (const DType type : {DType::f32, DType::f64}) {
    for (const auto& [m, n, k] : {Shape{5, 6, 4130}, Shape{2, 1100, 9}, Shape{130, 135, 3}}) {
      for (const Values values : {Values::fine_normal, Values::whole_range}) {
        const Storage b = kAllStorages[m % 2];
        expect_mpfrs_bits(Sample(
            {.m = m, .n = n, .k = k, .input = type, .output = type, .values = values, .beta = 0.3, .b = b}));
      }
    }
  }
}

TEST_P(CpuExactGemm, GivesTheSameBitsOnAnyNumberOfThreads) {
  const auto target = core::Backend::of(context).tuning.cpu_target;
  for (const DType type : {DType::f32, DType::f64}) {
    const Sample sample({.m = 150,
                         .n = 140,
                         .k = 200,
                         .input = type,
                         .output = type,
                         .values = Values::spread,
                         .beta = -1,
                         .mode = Mode::exact});
    static std::map<DType, HostMatrix> expected;
    if (!expected.contains(type)) expected.emplace(type, model_result(sample, Arithmetic::hopper));
    for (const int threads : {1, 2, 3, 8}) {
      const Context threaded = Context::cpu({.threads = threads});
      core::Backend::of(threaded).tuning.cpu_target = target;
      EXPECT_TRUE(same_bits(PlacedSample(sample, Device::cpu).run(threaded), expected.at(type))) << threads;
    }
  }
}

TEST_P(CpuExactGemm, RecomputesFewOrdinaryOutputs) {
  for (const DType input : kExactOutputs) {
    for (const DType output : kExactOutputs) {
      const Sample sample({.m = 20,
                           .n = 20,
                           .k = 270,
                           .input = input,
                           .output = output,
                           .values = Values::fine_normal,
                           .alpha = 0.7,
                           .beta = 1.1,
                           .bias = output});
      EXPECT_LE(expect_mpfrs_bits(sample), output == DType::f64 ? 20 : 2) << describe(sample.spec);
    }
  }
}

// Many of these outputs are ties or zeros.
TEST_P(CpuExactGemm, RecomputesNoSumThatItCanProveExact) {
  for (const DType input : {DType::e4m3, DType::i8}) {
    EXPECT_EQ(expect_mpfrs_bits(
                  Sample({.m = 40, .n = 40, .k = 3, .input = input, .output = DType::f16, .alpha = 3})),
              0);
  }
  for (const DType type : {DType::f32, DType::f64}) {
    Sample integers({.m = 20, .n = 20, .k = 4, .input = type, .output = type});
    for (int line = 0; line < 20; ++line) {
      for (int k = 0; k < 4; ++k) {
        integers.a.set(line, k, (line + k) % 3 - 1);
        integers.b.set(k, line, (line * k) % 5 - 2);
      }
    }
    EXPECT_EQ(expect_mpfrs_bits(integers), 0);
  }
}

TEST_P(CpuExactGemm, DecidesTheZerosOfTriangularMatrices) {
  constexpr int kSide = 40;
  for (const DType type : {DType::f32, DType::f64}) {
    Sample sample(
        {.m = kSide, .n = kSide, .k = kSide, .input = type, .output = type, .values = Values::fine_normal});
    for (int row = 0; row < kSide; ++row) {
      for (int col = 0; col < row; ++col) {
        sample.a.set(row, col, 0);
        sample.b.set(row, col, 0);
      }
    }
    // This output's rounded sum is zero too, but its exact one is not.
    for (int k = 0; k < kSide; ++k) {
      sample.a.set(0, k, k < 3 ? std::array{1.0, 0x1p-70, -1.0}[k] : 0);
      sample.b.set(k, 2, k < 3 ? 1 : 0);
    }
    EXPECT_LE(expect_mpfrs_bits(sample), kSide);
  }
}

// The chain drops every product after the first, 99% of the bound. A tie lies 90% of the way to the truth.
TEST_P(CpuExactGemm, NeedsTheWholeBoundOfWholeProducts) {
  for (const int k : {200, 1024, 1030}) {
    const std::vector<double> line = first_and_rest(1, 0x1.68p-27, k);
    expect_doubt({.input = DType::f32,
                  .output = DType::f32,
                  .a = line,
                  .b = line,
                  .bias = 0x1p-24 - 0.9 * k * 0x1p-53});
  }
}

// The same in the tail of a split. The last element sets a grid that makes the others low parts.
TEST_P(CpuExactGemm, NeedsTheWholeBoundOfSplitProducts) {
  std::vector<double> low = first_and_rest(0x1p-27, 0x1.fcp-61, 256);
  std::vector<double> high = first_and_rest(1, 0x1p-20, 256);
  low.back() = 1;
  high.back() = 0;
  LoneOutput one{.input = DType::f64,
                 .output = DType::f64,
                 .a = low,
                 .b = high,
                 .old = 0x1p-53 - 240 * 0x1p-80,
                 .bias = 1};
  expect_doubt(one);
  std::swap(one.a, one.b);
  expect_doubt(one);
}

// A line times itself has the largest head that its grid allows.
TEST_P(CpuExactGemm, KeepsTheHeadOfASplitExact) {
  Sample sample(
      {.m = 30, .n = 30, .k = 50, .input = DType::f64, .output = DType::f64, .values = Values::fine_normal});
  for (int line = 0; line < 30; ++line) {
    for (int k = 0; k < 50; ++k) sample.b.set_bits(k, line, sample.a.bits(line, k));
  }
  expect_mpfrs_bits(sample);
}

// Each product has all its bits set, and lies at the top of its bin. The two at the ends overflow f64.
TEST_P(CpuExactGemm, AddsMoreOfTheLargestProductsThanABinHolds) {
  std::vector<double> a(40'000, 0x1.fffffffffffffp7);
  std::vector<double> b(a.size(), 0x1.fffffffffffffp4);
  a.back() = b.back() = 0x1p520;
  a.front() = -a.back();
  b.front() = b.back();
  expect_doubt({.input = DType::f64, .output = DType::f64, .a = a, .b = b});
}

TEST_P(CpuExactGemm, DoubtsWhatRoundsOrUnderflowsOnTheWay) {
  using enum DType;
  // The least integers that round.
  expect_doubt({.input = f32, .output = f32, .a = {0x1p27, 3}, .b = {0x1p26, 3}, .bias = -0x1p53});
  // Ties, but for a bias that the epilogue's last word cannot hold.
  expect_doubt({.input = f64, .output = f64, .a = {1}, .b = {1}, .old = 0x1p-53, .bias = 0x1p-150});
  expect_doubt({.input = f32, .output = f32, .a = {1}, .b = {1}, .old = 0x1p-24, .bias = 0x1p-150});
  // Underflow in alpha's product, and in the chain's.
  expect_doubt({.input = f64, .output = f64, .a = {1}, .b = {0.5}, .alpha = 0x1p-1074, .bias = 0x1p-1074});
  expect_doubt({.input = f64, .output = f64, .a = {0x1.8p-537}, .b = {0x1.8p-537}, .alpha = 0x1p600});
  // Overflow that cancels, and a sum that two words cannot hold.
  expect_doubt({.input = f64, .output = f64, .a = {0x1p600, 0x1p600, 1}, .b = {0x1p600, -0x1p600, 1}});
  expect_doubt(
      {.input = f32, .output = f32, .a = {0x1p120, 1, 0x1p-120, -0x1p120, -1}, .b = {1, 1, 1, 1, 1}});
}

}  // namespace
}  // namespace repro::tests
