// The error bounds of docs/arithmetic.md, against MPFR.
#include <cmath>

#include "reference/exact_mpfr.hpp"
#include "reference/formats.hpp"
#include "reference/weights/product.hpp"
#include "tests/weights/weights_testing.hpp"

namespace repro::tests {
namespace {

// The greatest share of its bound that any output's error takes.
struct BoundShares {
  double in_all = 0;
  double of_rounding = 0;  // for GGUF, once the activations are quantised
};

BoundShares shares_of_bounds(const WeightsSample& sample) {
  static const Context cpu = Context::cpu({.threads = 1});
  const WeightsSpec& spec = sample.spec;
  const QuantisedWeights weights = sample.checkpoint.on_host();
  const HostMatrix out = PlacedWeights(sample, Device::cpu).run(cpu);
  const GemmOptions options{.arithmetic = spec.arithmetic.value_or(Arithmetic::hopper),
                            .split_k = spec.split_k};
  BoundShares shares;
  for (std::int64_t row = 0; row < spec.m; ++row) {
    const std::vector<double> x = reference::row_values(sample.a.view(), row);
    for (std::int64_t col = 0; col < spec.n; ++col) {
      const std::vector<double> truth = reference::true_row(weights, col);
      const double sum = reference::element(out.view(), row, col);
      EXPECT_TRUE(std::isfinite(sum)) << describe(spec);
      const double bound = reference::weights_error_bound(x, spec.input, weights, col, options);
      shares.in_all = std::max(shares.in_all, reference::dot_error(x, truth, sum) / bound);
      if (!spec.traits().is_gguf()) continue;
      const double error = reference::dot_error(reference::quantised_activations(spec.format, x), truth, sum);
      shares.of_rounding =
          std::max(shares.of_rounding, error / reference::gguf_rounding_bound(x, weights, col, spec.split_k));
    }
  }
  return shares;
}

TEST(WeightsAccuracy, StaysWithinItsBounds) {
  double of_rounding = 0;
  for (const WeightFormat format : kWeightFormats) {
    for (WeightsSpec spec : typed_products(usual_product(format, 1, 4, 0))) {
      for (const Values values : {Values::fine_normal, Values::spread, Values::near_two}) {
        spec.values = values;
        spec.k = values == Values::near_two ? 1024 : 256;
        spec.split_k = values == Values::near_two ? 2 : 1;
        const BoundShares shares = shares_of_bounds(WeightsSample(spec));
        EXPECT_LE(shares.in_all, 1) << describe(spec);
        EXPECT_LE(shares.of_rounding, 1) << describe(spec);
        of_rounding = std::max(of_rounding, shares.of_rounding);
      }
    }
  }
  EXPECT_GT(of_rounding, 0.05);
}

TEST(WeightsAccuracy, NearsItsBoundIfEveryWeightIsATie) {
  for (const auto& [input, half_ulp] : {std::pair{DType::bf16, 0x1p-8}, {DType::f16, 0x1p-11}}) {
    WeightsSample sample({.m = 1, .n = 1, .k = 256, .scale_type = DType::f32, .input = input});
    sample.checkpoint.codes.fill(static_cast<std::int8_t>(0x99));
    sample.checkpoint.scales.fill(1 + half_ulp);
    sample.a.fill(1);
    EXPECT_THAT(shares_of_bounds(sample).in_all, ::testing::AllOf(::testing::Gt(0.9), ::testing::Le(1)));
  }
}

TEST(WeightsAccuracy, NearsItsBoundIfEveryActivationIsATie) {
  for (const WeightFormat format : {WeightFormat::q8_0, WeightFormat::q6_k}) {
    WeightsSample sample(usual_product(format, 1, 1, 512));
    const std::vector<double> weights = reference::true_row(sample.checkpoint.on_host(), 0);
    for (std::int64_t k = 0; k < sample.spec.k; ++k)
      sample.a.set(0, k, k % sample.spec.traits().block == 0 ? 127 : std::copysign(0.5, weights[k]));
    EXPECT_THAT(shares_of_bounds(sample).in_all, ::testing::AllOf(::testing::Gt(0.9), ::testing::Le(1)));
  }
}

}  // namespace
}  // namespace repro::tests
