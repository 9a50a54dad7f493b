// Attention against mathematics. Other tests hold the model and every device to the CPU's bits.
#include <cmath>
#include <set>

#include "reference/attention_mpfr.hpp"
#include "reference/formats.hpp"
#include "tests/attention/attention_testing.hpp"

namespace repro::tests {
namespace {

// The greatest error of an output, as a share of its bound.
double share_of_bound(const AttentionSpec& spec) {
  SCOPED_TRACE(describe(spec));
  const AttentionSample sample(spec);
  const PlacedAttention placed(sample, Device::cpu);
  placed.call(Context::cpu({.threads = 1}));
  long double of_outputs = 0;
  long double of_logsumexp = 0;
  const auto raise = [](long double& share, double actual, const reference::Bounded& truth) {
    const long double error = std::isnan(actual) ? INFINITY : std::abs(actual - truth.value);
    if (error != 0) share = std::max(share, error / truth.bound);
  };
  for (const reference::TrueAttention& row : reference::true_attention(inputs_of(placed))) {
    for (std::int64_t column = 0; column < placed.out.width; ++column) {
      raise(of_outputs, reference::element(placed.out, row.at, column), row.out[column]);
    }
    raise(of_logsumexp, reference::element(*placed.options.logsumexp, row.at, 0), row.logsumexp);
  }
  EXPECT_LE(of_outputs, 1);
  EXPECT_LE(of_logsumexp, 1);
  return static_cast<double>(of_outputs);
}

std::vector<AttentionSpec> specs_for_bounds() {
  return {{.sequences = {{1, 5300}}, .key_width = 8, .value_width = 4, .summed = Values::near_two},
          {.sequences = {{2, 600}}, .key_width = 64, .value_width = 4, .scale = 1, .summed = Values::spread},
          {.sequences = {{2, 100}}, .key_width = 16, .scale = 300, .summed = Values::tiny},
          {.sequences = {{700, 2}}, .key_width = 1, .value_width = 4, .scale = 2, .summed = Values::sparse},
          {.sequences = {{8, 150}},
           .group = 2,
           .key_width = 8,
           .causal = true,
           .window = 70,
           .soft_cap = 2,
           .alibi = true,
           .sinks = true,
           .key_scale = 1.7,
           .value_scale = -0.3,
           .mask = MaskPattern::holes,
           .hiding = Hiding::lowest,
           .random_bias = true}};
}

TEST(AttentionAccuracy, IsWithinItsBounds) {
  using enum DType;
  using enum Arithmetic;
  const std::vector<std::pair<DType, std::optional<Arithmetic>>> ways{
      {bf16, hopper}, {f16, hopper}, {bf16, ampere},     {f16, ampere},
      {f32, ieee},    {f64, ieee},   {f32, std::nullopt}};
  for (const auto& [input, arithmetic] : ways) {
    double reached = 0;
    for (AttentionSpec spec : specs_for_bounds()) {
      spec.pass = arithmetic ? AttentionPass::ordered : AttentionPass::any_order;
      spec.input = input;
      spec.arithmetic = arithmetic;
      reached = std::max(reached, share_of_bound(spec));
    }
    EXPECT_GT(reached, arithmetic == ieee ? 0.005 : input == bf16 ? 0.25 : 0.08) << name(input);
  }
}

// The second key has the weight w and the value 1, and the first the weight 1 and the value 0.
TEST(AttentionAccuracy, TheSelfTestTriesEveryWeightOnTheGrid) {
  std::set<DType> types;
  for (const auto& [spec, fingerprint] : cases::golden_attention(Arithmetic::hopper)) {
    if (spec.oddity != Oddity::weight_grid) continue;
    types.insert(spec.input);
    const HostMatrix out = cpu_results(AttentionSample(spec))[cases::kOut].matrix;
    double w = 1;
    for (std::int64_t point = 0; point < out.all_rows(); ++point) {
      const double x = static_cast<double>(point) / -1024;
      w = x < -126 ? 0 : reference::value_of(reference::round_to(std::exp2(x), spec.input), spec.input);
      ASSERT_NEAR(reference::element(out.view(), point, 0), w / (1 + w), 0x1p-21 * w) << "at 2^" << x;
    }
    EXPECT_EQ(w, 0) << "the grid goes on until the weights vanish";
  }
  EXPECT_THAT(types, ::testing::UnorderedElementsAre(DType::bf16, DType::f16));
}

AttentionSpec spec_for_gradients(bool with_options) {
  AttentionSpec spec{.pass = AttentionPass::backward,
                     .sequences = {{4, 7}},
                     .group = 2,
                     .key_width = 3,
                     .value_width = 2,
                     .input = DType::f64,
                     .causal = true};
  if (!with_options) return spec;
  spec.window = 5;
  spec.soft_cap = 1.5;
  spec.alibi = spec.sinks = spec.dropout = spec.random_bias = true;
  spec.key_scale = 1.7;
  spec.value_scale = 4.0 / 3;
  spec.bias_type = DType::f64;
  spec.axes = ScoreAxes::all;
  return spec;
}

// The loss whose gradient the sample gives.
long double true_loss(const AttentionSample& sample) {
  const PlacedAttention placed(sample, Device::cpu);
  long double loss = 0;
  for (const reference::TrueAttention& row : reference::true_attention(inputs_of(placed))) {
    for (std::int64_t column = 0; column < placed.out.width; ++column) {
      loss += row.out[column].value * reference::element(placed.gradients.out, row.at, column);
    }
  }
  return loss;
}

TEST(AttentionAccuracy, GradientsInF64AreTheSlopesOfTheTrueLoss) {
  for (const bool with_options : {false, true}) {
    AttentionSample sample(spec_for_gradients(with_options));
    const AttentionResults results = cpu_results(sample);
    const auto slope = [&](HostMatrix& input, std::int64_t row, std::int64_t col) {
      const double middle = reference::element(input.view(), row, col);
      const std::array ends{middle - 0x1p-20, middle + 0x1p-20};
      std::array<long double, 2> losses{};
      for (const int end : {0, 1}) {
        input.set(row, col, ends[end]);
        losses[end] = true_loss(sample);
      }
      input.set(row, col, middle);
      return static_cast<double>((losses[1] - losses[0]) / (ends[1] - ends[0]));
    };
    const auto expect_slopes = [&](HostMatrix& input, cases::AttentionResult which) {
      const HostMatrix& gradient = results[which].matrix;
      for (std::int64_t row = 0; row < input.all_rows(); ++row) {
        for (std::int64_t col = 0; col < input.view().cols; ++col) {
          const bool is_written = which != cases::kOfBias || gradient.bits(row, col) != UINT64_MAX;
          EXPECT_NEAR(is_written ? reference::element(gradient.view(), row, col) : 0, slope(input, row, col),
                      1e-10)
              << "result " << int{which} << " at (" << row << ", " << col << ")";
        }
      }
    };
    expect_slopes(sample.queries.matrix, cases::kOfQueries);
    expect_slopes(sample.keys.matrix, cases::kOfKeys);
    expect_slopes(sample.values.matrix, cases::kOfValues);
    if (!with_options) continue;
    expect_slopes(sample.bias->matrix, cases::kOfBias);
    const HostHeads& shares = results[cases::kOfSinks];
    for (std::int64_t head = 0; head < shares.shape().heads; ++head) {
      double sum = 0;
      for (std::int64_t query = 0; query < shares.shape().tokens; ++query) {
        sum += reference::element(shares.matrix.view(), shares.row({0, query}, head), 0);
      }
      EXPECT_NEAR(sum, slope(*sample.sinks, 0, head), 1e-10);
    }
  }
}

AttentionSample widened(const AttentionSample& narrow) {
  AttentionSpec spec = narrow.spec;
  spec.input = DType::f64;
  AttentionSample wide(spec);
  for (const auto part : {&AttentionSample::queries, &AttentionSample::keys, &AttentionSample::values,
                          &AttentionSample::gradient_of_out}) {
    const ConstMatrixView from = (narrow.*part).matrix.view();
    for (std::int64_t row = 0; row < from.rows; ++row) {
      for (std::int64_t col = 0; col < from.cols; ++col)
        (wide.*part).matrix.set(row, col, reference::element(from, row, col));
    }
  }
  return wide;
}

TEST(AttentionAccuracy, GradientsInNarrowerTypesAreNearThoseInF64) {
  for (const auto& [input, tolerance] :
       {std::pair{DType::bf16, 0x1p-8}, {DType::f16, 0x1p-11}, {DType::f32, 0x1p-20}}) {
    for (const bool with_options : {false, true}) {
      AttentionSpec spec = spec_for_gradients(with_options);
      spec.sequences = {{70, 600}};
      spec.key_width = spec.value_width = 32;
      spec.window *= 60;
      spec.input = input;
      spec.bias_type = DType::f32;
      const AttentionSample sample(spec);
      const AttentionResults actual = cpu_results(sample);
      const AttentionResults expected = cpu_results(widened(sample));
      for (const cases::AttentionResult which : {cases::kOfQueries, cases::kOfKeys, cases::kOfValues}) {
        double error = 0;
        double norm = 0;
        for (std::int64_t row = 0; row < actual[which].matrix.all_rows(); ++row) {
          for (std::int64_t col = 0; col < spec.key_width; ++col) {
            const double wide = reference::element(expected[which].matrix.view(), row, col);
            error = std::hypot(error, reference::element(actual[which].matrix.view(), row, col) - wide);
            norm = std::hypot(norm, wide);
          }
        }
        EXPECT_LT(error, tolerance * norm) << "result " << int{which} << " of " << describe(spec);
      }
    }
  }
}

}  // namespace
}  // namespace repro::tests
