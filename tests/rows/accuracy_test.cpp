// The errors of operations on rows, against MPFR and the manual's bounds.
#include "reference/rows_mpfr.hpp"
#include "tests/rows/rows_testing.hpp"

namespace repro::tests {
namespace {

class RowAccuracy : public OnEachDevice<RowsTest> {
 protected:
  // The greatest error as a share of its bound, for values in centre +- radius.
  [[nodiscard]] double worst_share(RowsSpec spec, double centre, double radius) const {
    spec.output = spec.input;
    RowsSample sample(spec);
    std::mt19937_64 random(spec.seed);
    for (std::int64_t col = 0; col < spec.length; ++col)
      sample.x.set(0, col, centre + radius * (static_cast<double>(random() >> 11) * 0x1p-52 - 1));
    const Row actual = row_of(run(sample).out);
    const std::vector truth =
        reference::true_results(spec.function, row_of(sample.x), norm_terms(sample), spec.input);
    long double worst = 0;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (!std::isfinite(actual[i])) return INFINITY;
      worst = std::max(worst, std::abs(actual[i] - truth[i].value) / truth[i].bound);
    }
    return static_cast<double>(worst);
  }

  // A bound that no error comes near would say little.
  static void expect_tight(double share, RowFunction function, DType dtype) {
    EXPECT_LE(share, 1) << name(function) << " in " << name(dtype);
    EXPECT_GT(share, 0.2) << name(function) << " in " << name(dtype);
  }
};
REPRO_RUN_ON_EACH_DEVICE(RowAccuracy);

TEST_P(RowAccuracy, ReductionsStayWithinTheirBounds) {
  using enum RowFunction;
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const RowFunction function : {mean, logsumexp, softmax, log_softmax, rms_norm, layer_norm}) {
      double worst = 0;
      RowsSpec spec{.function = function, .input = dtype};
      for (const std::int64_t length : {1, 2, 2, 2, 3, 3, 5, 17, 64, 1000, 5001}) {
        for (const auto& [centre, radius] : {std::pair{0, 1}, {0, 12}, {1000, 3}, {-30, 60}, {0, 400}}) {
          spec.length = length;
          spec.weight = spec.bias =
              is_norm(function) && ++spec.seed % 2 == 0 ? std::optional(dtype) : std::nullopt;
          spec.seed += 2;
          worst = std::max(worst, worst_share(spec, centre, radius));
        }
      }
      expect_tight(worst, function, dtype);
    }
  }
}

TEST_P(RowAccuracy, NormsStayWithinTheirBoundsWhereSquaresOverflow) {
  for (const RowFunction function : {RowFunction::rms_norm, RowFunction::layer_norm}) {
    for (const std::int64_t length : {2, 100, 5001, 70'001}) {
      for (const double radius : {1e19, 1e25, 1e33})
        EXPECT_LE(worst_share({function, 1, length, DType::f32}, 0, radius), 1) << length << " of " << radius;
      for (const double radius : {1e154, 1e300})
        EXPECT_LE(worst_share({function, 1, length, DType::f64}, 0, radius), 1) << length << " of " << radius;
    }
  }
}

TEST_P(RowAccuracy, ActivationsStayWithinTheirBounds) {
  using enum RowFunction;
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const RowFunction function : {sigmoid, silu, gelu, gelu_tanh}) {
      double worst = 0;
      for (const double radius : {1e-30, 0.01, 1.0, 5.0, 16.0, 40.0, 120.0, 800.0})
        worst = std::max(worst, worst_share({function, 1, 700, dtype}, 0, radius));
      expect_tight(worst, function, dtype);
    }
  }
}

}  // namespace
}  // namespace repro::tests
