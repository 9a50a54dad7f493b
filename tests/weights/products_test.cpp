// Products with quantised weights give the model's bits.
#include "tests/weights/weights_fixture.hpp"

namespace repro::tests {
namespace {

using WeightsProducts = WeightsTest;
REPRO_RUN_ON_EACH_DEVICE_AND_KIND(WeightsProducts);

TEST_P(WeightsProducts, InEveryTypeAndGroup) {
  constexpr std::array kRows{5, 9, 21};
  std::size_t turn = 0;
  for (const WeightFormat format : formats()) {
    // Whole tiles, which every plan takes, and a last group that is short.
    for (const int k : {512, 400}) {
      for (WeightsSpec spec : typed_products(usual_product(format, 1, 19, k))) {
        for (const int group : {0, 16, 32, 64, 128, 256, 384}) {
          if (group != 128 && !spec.chooses_scales()) continue;
          spec.group = group;
          spec.m = kRows.at(++turn % kRows.size());
          expect_models_bits(spec);
        }
      }
    }
  }
  expect_every_plan_was_reached();
}

TEST_P(WeightsProducts, OnBothSidesOfEachEdge) {
  using Sizes = std::vector<std::array<int, 3>>;
  const Sizes ragged{{1, 1, 16},    {2, 15, 32},    {7, 16, 112},   {8, 17, 128},  {9, 63, 144},
                     {15, 64, 224}, {17, 127, 272}, {31, 128, 64},  {33, 129, 48}, {4, 257, 160},
                     {5, 1030, 32}, {65, 33, 992},  {64, 31, 1040}, {1, 49, 2080}, {129, 18, 528},
                     {6, 7, 9000},  {65, 193, 192}, {257, 20, 320}, {3, 9, 2112}};
  const Sizes of_whole_tiles{{1, 1, 256},    {9, 63, 768}, {16, 65, 512},
                             {33, 257, 256}, {7, 5, 4864}, {3, 20, 5632}};
  for (const WeightFormat format : formats()) {
    const std::vector<WeightsSpec> types = typed_products({format});
    for (std::size_t i = 0; i < ragged.size(); ++i) {
      const auto [m, n, k] = ragged[i];
      WeightsSpec spec = types[i % types.size()];
      std::tie(spec.m, spec.n, spec.k) = std::tuple(m, n, usual_product(format, m, n, k).k);
      expect_models_bits(spec);
    }
    for (const auto& [m, n, k] : of_whole_tiles) expect_models_bits(usual_product(format, m, n, k));
  }
  expect_every_plan_was_reached();
}

TEST_P(WeightsProducts, InEveryLayoutWithEveryEpilogue) {
  using enum Storage;
  struct Variant {
    Storage a;
    Storage c;
    double alpha;
    double beta;
    bool has_bias;
  };
  constexpr std::array<Variant, 9> kVariants{{{rows, rows, 1, 0, false},
                                              {rows, packed_rows, 1, 0, true},
                                              {packed_rows, rows, 0.3, -1.7, false},
                                              {misaligned_rows, columns, -1, 0, true},
                                              {columns, misaligned_rows, 1, 1, true},
                                              {strided, reversed, 0.125, 0, false},
                                              {reversed, strided, 2, -1, true},
                                              {misaligned_columns, misaligned_columns, 1, 0, false},
                                              {rows, rows, 0, 0.5, true}}};
  std::uint64_t seed = 0;
  for (const WeightFormat format : formats()) {
    for (const Variant& variant : kVariants) {
      for (const DType type : {DType::bf16, DType::f16, DType::f32}) {
        ++seed;
        WeightsSpec spec = usual_product(format, seed % 2 == 0 ? 3 : 19, seed % 4 < 2 ? 24 : 13,
                                         type == DType::bf16 ? 512 : 256);
        // GGUF's f32 activations may go into a 16-bit type, and its 16-bit ones into f32.
        if (type != DType::f32 && (!of_gguf() || seed % 4 != 0)) spec.input = type;
        spec.output = type;
        if (variant.has_bias) spec.bias = seed % 2 == 0 ? type : DType::f32;
        std::tie(spec.a, spec.c, spec.alpha, spec.beta, spec.seed) =
            std::tie(variant.a, variant.c, variant.alpha, variant.beta, seed);
        expect_models_bits(spec);
      }
    }
  }
  expect_every_plan_was_reached();
}

TEST_P(WeightsProducts, WithLeavesThatEndAnywhere) {
  // K and split_k. Some leaves end inside a tile or a group, and some are short or empty.
  using Splits = std::vector<std::pair<int, int>>;
  const Splits splits = of_gguf()
                            ? Splits{{512, 2}, {1312, 2}, {1312, 4}, {2336, 8}, {800, 1024}, {16'160, 64}}
                            : Splits{{512, 2}, {1056, 2}, {1088, 4}, {1216, 8}, {128, 1024}, {1984, 64}};
  for (const WeightFormat format : formats()) {
    for (const auto& [k, split_k] : splits) {
      WeightsSpec spec = usual_product(format, split_k == 4 ? 20 : 3, split_k == 8 ? 66 : 9, k);
      spec.group = split_k == 4 ? 32 : 128;
      spec.split_k = split_k;
      spec.bias = DType::f32;
      expect_models_bits(spec);
    }
  }
}

TEST_P(WeightsProducts, WithLeavesOfSeveralRuns) {
  for (const WeightFormat format : formats()) {
    WeightsSpec spec = usual_product(format, 2, 2, 65'600);
    // The first leaf's second run ends inside a tile.
    if (format == formats().front()) std::tie(spec.k, spec.split_k) = std::tuple(131'712, 2);
    expect_models_bits(spec);
  }
}

// Rows have few scales, and each row of a meets only one of them, so that a large one hides few others.
TEST_P(WeightsProducts, WithScalesOfEveryMagnitude) {
  using enum Values;
  for (const WeightFormat format : formats()) {
    for (WeightsSpec spec : typed_products({format})) {
      const bool is_long =
          format == WeightFormat::int4 || (format == WeightFormat::mxfp4 && spec.input == DType::bf16);
      std::tie(spec.m, spec.k, spec.group) =
          std::tuple(2, usual_product(format, 0, 0, is_long ? 512 : 64).k, 0);
      // The usual scales then end just below those that bar the shortcut in decoding int4.
      spec.scale_halvings = 1;
      for (const Values scales : {any_bits, special, sparse, spread, least, greatest, full_precision}) {
        spec.scale_values = scales;
        spec.n = scales == special || scales == any_bits ? 130 : 24;
        WeightsSample sample(spec);
        for (std::int64_t k = 32; k < spec.k; ++k) {
          sample.a.set(0, k, 0);
          sample.a.set(1, k - 32, 0);
        }
        expect_models_bits(sample);
      }
    }
  }
  expect_every_plan_was_reached();
}

TEST_P(WeightsProducts, WithActivationsOfEveryMagnitude) {
  using enum Values;
  for (const WeightFormat format : formats()) {
    for (const DType input : {DType::bf16, DType::f16, DType::f32}) {
      if (input == DType::f32 && !of_gguf()) continue;
      WeightsSpec spec = usual_product(format, 24, 10, 64);
      spec.input = input;
      for (const Values values : {spread, near_two, sparse, tiny, huge, special, any_bits, least, greatest}) {
        spec.values = values;
        expect_models_bits(spec);
      }
    }
  }
}

TEST_P(WeightsProducts, InGroups) {
  for (const WeightFormat format : formats()) {
    for (const auto& [m, matrices] : {std::pair{5, 1}, {7, 40}, {45, 6}, {330, 3}}) {
      WeightsSpec spec = usual_product(format, m, m == 45 ? 70 : 10, m == 45 ? 320 : m == 330 ? 256 : 512);
      spec.use = WeightsUse::grouped;
      spec.matrices = matrices;
      spec.seed = m;
      spec.bias = DType::f32;
      if (m == 45) std::tie(spec.split_k, spec.beta) = std::tuple(2, 1);
      expect_models_bits(spec);
    }
  }
  expect_every_plan_was_reached();
}

TEST_P(WeightsProducts, InGroupsThatAreEmptyOrBad) {
  using Ends = std::array<std::int32_t, 4>;
  for (const WeightFormat format : formats()) {
    WeightsSpec spec = usual_product(format, 20, 10, 512);
    spec.use = WeightsUse::grouped;
    spec.matrices = 4;
    WeightsSample sample(spec);
    for (const Ends& ends : {Ends{0, 0, 0, 0}, Ends{0, 0, 0, 20}, Ends{20, 20, 20, 20}, Ends{1, 1, 19, 19},
                             Ends{9, 3, 12, 11}, Ends{-5, 4, 21, 8}, Ends{INT32_MIN, 2, INT32_MAX, 0}}) {
      for (int group = 0; group < 4; ++group) sample.indices.set_bits(0, group, ends.at(group));
      if (device() == Device::cuda || std::ranges::is_sorted(ends)) {
        expect_models_bits(sample);
        continue;
      }
      PlacedWeights placed(sample, device());
      EXPECT_THAT([&] { placed.run(context()); }, fails_with(Status::invalid_argument, "group_ends["));
      EXPECT_TRUE(same_bits(placed.out.read(), sample.out));
    }
  }
  expect_every_plan_was_reached();
}

TEST_P(WeightsProducts, WithNoRowsOrNoColumnsOrNoDepth) {
  for (const WeightFormat format : formats()) {
    for (const auto [m, n, k] : {std::array{0, 5, 32}, {5, 0, 32}, {5, 5, 0}}) {
      WeightsSpec spec = usual_product(format, m, n, k);
      spec.bias = DType::f32;
      expect_models_bits(spec);
    }
  }
}

TEST_P(WeightsProducts, OfRandomSpecs) {
  for (std::uint64_t seed = 0; seed < 250; ++seed) {
    const WeightsSpec spec = random_weights_spec(seed, 70, arithmetic());
    if (spec.traits().is_gguf() == of_gguf()) expect_models_bits(spec);
  }
}

}  // namespace
}  // namespace repro::tests
