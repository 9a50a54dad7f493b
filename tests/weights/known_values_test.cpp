// Results worked out from docs/arithmetic.md, which hold the model as well as the devices.
#include <cmath>

#include "tests/weights/weights_fixture.hpp"

namespace repro::tests {
namespace {

using WeightsKnownValues = WeightsTest;
REPRO_RUN_ON_EACH_DEVICE_AND_KIND(WeightsKnownValues);

// A row of equal weights.
struct KnownWeight {
  const char* why;
  WeightFormat format;
  int code_byte;
  DType scale_type;
  double scale;  // an i8 is signed here
  WeightExtra extra;
  double of_extra;
  DType input;
  double weight;
};

std::vector<KnownWeight> known_weights() {
  using enum DType;
  using enum WeightExtra;
  using enum WeightFormat;
  return {
      {"the middle code is zero", int4, 0xFF, bf16, 0.5, none, 0, bf16, 3.5},
      {"a zero point", int4, 0x22, f16, 0.25, zero_points, 0x77, f16, -1.25},
      {"a difference of 9 bits", int8, 0x00, bf16, 1, zero_points, -1, bf16, -255},
      {"f32 rounds 3 s to a tie", int4, 0xBB, f32, 11228502 * 0x1p-25, none, 0, bf16, 1},
      {"an offset breaks a tie", int4, 0xBB, bf16, 1 + 0x1p-7, offsets, -0x1p-100, bf16, 3 + 0x1p-6},
      {"an offset brings it back in range", int4, 0xAA, f16, 40000, offsets, -60000, f16, 20000},
      {"f16 overflows", int4, 0xFF, bf16, 16384, none, 0, f16, INFINITY},
      {"f16 is subnormal", int4, 0xBB, bf16, 0x1p-25, none, 0, f16, 0x1p-23},
      {"an infinite scale", int4, 0x77, bf16, INFINITY, none, 0, bf16, -HUGE_VAL},
      {"an infinite scale times zero", int4, 0x88, bf16, INFINITY, none, 0, bf16, NAN},
      {"a NaN scale", int8, 0x80, f16, NAN, none, 0, f16, NAN},
      {"the greatest e4m3", fp8, 0xFE, f32, 0.5, none, 0, f16, -224},
      {"the least e4m3", fp8, 0x01, bf16, 2, none, 0, bf16, 0x1p-8},
      {"a NaN code", fp8, 0x7F, bf16, 0, none, 0, bf16, NAN},
      {"the exponent 0", mxfp4, 0x11, i8, 0, none, 0, bf16, 0x1p-128},
      {"the exponent 254", mxfp4, 0xBB, i8, -2, none, 0, bf16, -0x1.8p127},
      {"the exponent 255", mxfp4, 0x00, i8, -1, none, 0, bf16, NAN},
      {"a scale beyond f16", mxfp4, 0x11, i8, 127 + 16 - 256, none, 0, f16, 32768},
      {"a row's factor", nvfp4, 0x77, e4m3, 1.125, row_factors, 4, bf16, 27},
      {"a row's divisor", nvfp4, 0xDD, e4m3, 448, row_divisors, 64, f16, -21},
      {"a divisor of zero", nvfp4, 0x22, e4m3, 1, row_divisors, 0, bf16, INFINITY},
      {"Q8_0 has -128", q8_0, 0x80, f16, 0.5, none, 0, f32, -64},
      {"Q4_0", q4_0, 0x33, f16, 2, none, 0, f32, -10},
      {"Q5_0", q5_0, 0xFF, f16, 2, none, 0, f32, 30},
      {"an infinite d", q4_0, 0x99, f16, INFINITY, none, 0, f32, INFINITY},
      {"an infinite d times zero", q4_0, 0x88, f16, INFINITY, none, 0, f32, NAN},
      {"GGUF's exponent 255", gguf_mxfp4, 0x11, i8, -1, none, 0, f32, 0x1p127},
      {"GGUF's exponent 0", gguf_mxfp4, 0x77, i8, 0, none, 0, f32, 0x1.8p-125},
  };
}

void set_first_bytes(HostMatrix& blocks, double value, DType dtype) {
  for (int i = 0; i < size_of(dtype); ++i) blocks.set_bits(0, i, support::bits_of(value, dtype) >> 8 * i);
}

HostMatrix filled_with(HostMatrix out, double value) {
  out.fill(value);
  if (std::isnan(value)) out.set_bits(0, 0, 0x7FFFFFFF);
  return out;
}

TEST_P(WeightsKnownValues, OfOneWeight) {
  for (const KnownWeight& known : known_weights()) {
    WeightsSpec spec{known.format,     1,           1,          of_gguf() ? 32 : 256, 128,
                     known.scale_type, known.extra, known.input};
    if (spec.traits().is_gguf() != of_gguf()) continue;
    SCOPED_TRACE(known.why);
    WeightsSample sample(spec);
    sample.checkpoint.codes.fill(static_cast<std::int8_t>(known.code_byte));
    sample.checkpoint.scales.fill(known.scale);
    sample.checkpoint.extras.fill(known.of_extra);
    if (of_gguf()) set_first_bytes(sample.checkpoint.codes, known.scale, known.scale_type);
    // GGUF's get a unit of 2^-12, so all is exact.
    sample.a.fill(of_gguf() ? 127 * 0x1p-12 : 0x1p-8);
    const HostMatrix expected = filled_with(sample.out, of_gguf() ? known.weight * 127 / 128 : known.weight);
    EXPECT_TRUE(same_bits(model_result(sample, arithmetic()), expected));
    expect_bits(sample, expected);
  }
}

TEST(WeightsKnownValuesOfModel, AwqAndGptqOrderTheirCodesAsStated) {
  const auto diagonal_of = [](const cases::CodeStyle& style, std::uint32_t codes, std::uint32_t zero_points) {
    WeightsSample sample(
        {.n = 8, .k = 16, .extra = WeightExtra::zero_points, .codes = style, .use = WeightsUse::decode});
    sample.checkpoint.codes.fill(codes);
    sample.checkpoint.extras.fill(static_cast<std::int32_t>(zero_points));
    sample.checkpoint.scales.fill(1);
    const HostMatrix decoded = model_result(sample);
    std::vector<float> diagonal(8);
    for (int i = 0; i < 8; ++i)
      diagonal[i] = std::bit_cast<float>(static_cast<std::uint32_t>(decoded.bits(i, i)));
    return diagonal;
  };
  using ::testing::ElementsAre;
  EXPECT_THAT(diagonal_of(cases::kAwqCodes, 0x75316420, 0), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(diagonal_of(cases::kGptqCodes, 0x76543210, 0xF0000007), ElementsAre(-8, 0, 1, 2, 3, 4, 5, 7));
}

using WeightsKnownActivations = WeightsTest;
INSTANTIATE_TEST_SUITE_P(On, WeightsKnownActivations,
                         ::testing::Values(WeightsRun{Device::cpu, true}, WeightsRun{Device::cuda, true}),
                         ::testing::PrintToStringParamName());

TEST_P(WeightsKnownActivations, RoundToEvenWithinTheirBlock) {
  // The weights are ones, and a row is its greatest value and one other.
  constexpr std::array<std::array<double, 3>, 10> kRows{{{127, 0.5, 127},
                                                         {127, 1.5, 129},
                                                         {127, -2.5, 125},
                                                         {-254, 5, -250},
                                                         {0, -0.0, 0},
                                                         {63 * 0x1p-149, 0, 0},
                                                         {190 * 0x1p-149, 0, 127 * 0x1p-149},
                                                         {INFINITY, 1, NAN},
                                                         {1, -HUGE_VAL, NAN},
                                                         {1, NAN, NAN}}};
  WeightsSample sample(usual_product(WeightFormat::q8_0, 1, 1, 32));
  sample.checkpoint.codes.fill(1);
  set_first_bytes(sample.checkpoint.codes, 1, DType::f16);
  sample.a.fill(0);
  for (const auto& [greatest, other, sum] : kRows) {
    SCOPED_TRACE(::testing::Message() << greatest << " and " << other);
    sample.a.set(0, 3, greatest);
    sample.a.set(0, 30, other);
    const HostMatrix expected = filled_with(sample.out, sum);
    EXPECT_TRUE(same_bits(model_result(sample), expected));
    expect_bits(sample, expected);
  }
}

}  // namespace
}  // namespace repro::tests
