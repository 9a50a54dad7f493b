// Products so large that a CPU takes their operands in several pieces.
#include <random>

#include "tests/weights/weights_testing.hpp"

namespace repro::tests {
namespace {

void expect_models_bits_on_threads(const WeightsSpec& spec) {
  const WeightsSample sample(spec);
  const HostMatrix expected = expected_result(sample, Arithmetic::hopper);
  PlacedWeights placed(sample, Device::cpu);
  for (const int threads : {1, 5})
    EXPECT_TRUE(same_bits(placed.run(Context::cpu({.threads = threads})), expected)) << describe(spec);
}

TEST(WeightsWindows, OfDecodedWeightsOnEitherSideOfATile) {
  // An output that is stored by columns exchanges the operands.
  for (const Storage c : {Storage::rows, Storage::columns}) {
    for (const Arithmetic arithmetic : {Arithmetic::hopper, Arithmetic::ieee}) {
      WeightsSpec spec = usual_product(WeightFormat::int4, 100, 300, 400);
      spec.use = WeightsUse::grouped;
      std::tie(spec.matrices, spec.c, spec.arithmetic) = std::tuple(2, c, arithmetic);
      expect_models_bits_on_threads(spec);
    }
  }
}

// The rows of a overlap, which spares making 100 MB of them. Each must get the bits that it has alone.
TEST(WeightsWindows, OfQuantisedActivations) {
  constexpr std::int64_t kRows = 3000;
  constexpr std::int64_t kCols = 3;
  constexpr std::int64_t kDepth = 8192;
  const Context context = Context::cpu({.threads = 3});
  const WeightsSample sample(usual_product(WeightFormat::q8_0, 1, kCols, kDepth));
  const PlacedWeights placed(sample, Device::cpu);
  placed.pack(context);
  std::mt19937 engine(1);
  std::vector<float> a(kRows + kDepth);
  for (float& value : a) value = static_cast<float>(engine() % 2001) - 1000;
  std::vector<float> together(kRows * kCols);
  std::vector<float> alone(kRows * kCols);
  gemm(context, ConstMatrixView{a.data(), DType::f32, kRows, kDepth, 1, 1}, placed.packed(),
       row_major(together.data(), kRows, kCols));
  for (std::int64_t row = 0; row < kRows; ++row)
    gemm(context, row_major(&a[row], 1, kDepth), placed.packed(), row_major(&alone[row * kCols], 1, kCols));
  EXPECT_EQ(together, alone);
}

}  // namespace
}  // namespace repro::tests
