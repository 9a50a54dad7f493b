// Every pairing of types, and every kind of scale, against the plain model.
#include "reference/formats.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

// With all their bits in use, so that even an f32 chain rounds.
constexpr Values kFine = Values::fine_normal;

class GemmTypes : public OnEachDevice<GemmTest> {
 protected:
  // One pairing for each kind of chain.
  [[nodiscard]] std::vector<Pairing> families() const {
    std::vector<Pairing> chosen = pairings();
    std::erase_if(chosen, [](const Pairing& each) {
      return each.a != each.b || size_of(each.a) == 2 || each.a == DType::e5m2;
    });
    return chosen;
  }

  [[nodiscard]] std::vector<Pairing> scaled_pairings() const {
    std::vector<Pairing> chosen = pairings();
    std::erase_if(chosen, [](const Pairing& each) { return size_of(each.a) > 1; });
    return chosen;
  }

  // The one result of a row times a column.
  [[nodiscard]] double dot_of(SampleSpec spec, const std::vector<double>& a,
                              const std::vector<double>& b) const {
    spec.m = spec.n = 1;
    spec.k = std::ssize(a);
    Sample sample(spec);
    for (std::int64_t k = 0; k < spec.k; ++k) {
      sample.a.set(0, k, a[k]);
      sample.b.set(k, 0, b[k]);
    }
    expect_models_bits(sample);
    return reference::element(run(sample).view(), 0, 0);
  }
};
REPRO_RUN_ON_EACH_DEVICE(GemmTypes);

TEST_P(GemmTypes, HoldForEveryKindOfValue) {
  for (const Pairing& pairing : pairings()) {
    for (int values = 0; values <= static_cast<int>(Values::fine_normal); ++values) {
      for (const int k : {1, 40, 150}) {
        expect_models_bits(pairing.in({.m = 9, .n = 35, .k = k, .values = static_cast<Values>(values)}));
      }
    }
  }
}

TEST_P(GemmTypes, HoldForEveryOutputAndBias) {
  for (const Pairing& pairing : pairings()) {
    for (const DType output : pairing.outputs()) {
      for (const std::optional<DType> bias : pairing.biases(output)) {
        for (const Values values : {kFine, Values::tiny, Values::special}) {
          SampleSpec spec = pairing.in({.m = 9, .n = 40, .k = 20, .values = values, .bias = bias});
          spec.output = output;
          expect_models_bits(spec);
        }
      }
    }
  }
}

TEST_P(GemmTypes, HoldForEveryEpilogue) {
  for (const Pairing& pairing : families()) {
    for (const double alpha : {1.0, -0.1, 1e-41, -0.0, 1e-60, 1e-320, static_cast<double>(INFINITY)}) {
      for (const double beta : {0.0, 1.0, 1e-60, -3.3}) {
        SampleSpec spec =
            pairing.in({.m = 5, .n = 20, .k = 20, .values = Values::sparse, .alpha = alpha, .beta = beta});
        spec.scale_a = spec.scale_b = pairing.scalings().back();
        expect_models_bits(spec);
        spec.bias = spec.output;
        expect_models_bits(spec);
      }
    }
  }
}

TEST_P(GemmTypes, HoldForEveryLayout) {
  std::size_t turn = 0;
  for (const Pairing& pairing : pairings()) {
    for (const Storage a : kAllStorages) {
      for (const Storage b : kAllStorages) {
        const Storage c = kAllStorages[++turn % 7 % kAllStorages.size()];
        SampleSpec spec = pairing.in({.m = 7, .n = 19, .k = 83, .values = kFine, .a = a, .b = b, .c = c});
        spec.output = pairing.outputs().back();
        expect_models_bits(spec);
      }
    }
  }
}

TEST_P(GemmTypes, HoldForVectorsAndEmptyMatrices) {
  for (const Pairing& pairing : families()) {
    for (const int m : {0, 1, 9}) {
      for (const int n : {0, 1, 9}) {
        for (const int k : {0, 1, 170}) {
          for (const std::optional<Scaling> kind : pairing.scalings()) {
            for (const Storage storage : {Storage::rows, Storage::columns}) {
              expect_models_bits(pairing.in({.m = m,
                                             .n = n,
                                             .k = k,
                                             .values = kFine,
                                             .alpha = -2,
                                             .a = storage,
                                             .b = storage,
                                             .c = storage,
                                             .scale_a = kind,
                                             .scale_b = kind}));
            }
          }
        }
      }
    }
  }
}

TEST_P(GemmTypes, HoldForEverySplit) {
  for (const Pairing& pairing : pairings()) {
    for (const int k : {5, 9, 17, 129, 520, 1100}) {
      for (const int log2_split : {1, 2, 3, 6, 62}) {
        expect_models_bits(pairing.in({.m = 2,
                                       .n = 9,
                                       .k = k,
                                       .values = Values::spread,
                                       .split_k = std::int64_t{1} << log2_split,
                                       .scale_b = pairing.scalings().back()}));
      }
    }
  }
}

TEST_P(GemmTypes, HoldForEveryPairOfScales) {
  std::size_t turn = 0;
  for (const Pairing& pairing : scaled_pairings()) {
    if (pairing.a == DType::e5m2) continue;
    for (const std::optional<Scaling> scale_a : pairing.scalings()) {
      for (const std::optional<Scaling> scale_b : pairing.scalings()) {
        // In turn, each operand crosses a block of 128 lines.
        for (const auto& [m, n] : {std::pair{3, 131}, {131, 3}}) {
          ++turn;
          expect_models_bits(pairing.in({.m = m,
                                         .n = n,
                                         .k = 270,
                                         .split_k = turn % 3 == 0 ? 2 : 1,
                                         .scale_a = scale_a,
                                         .scale_b = scale_b,
                                         .scales = static_cast<Storage>(turn % 11 % 8)}));
        }
      }
    }
  }
}

// Products of scales that are zeros of either sign, subnormal, infinite or NaN.
TEST_P(GemmTypes, HoldForEveryKindOfScaleValue) {
  for (const Pairing& pairing : scaled_pairings()) {
    if (pairing.a != pairing.b) continue;
    for (const Scaling kind :
         {Scaling::row, pairing.a == DType::i8 ? Scaling::tensor : Scaling::block_1x128}) {
      for (const Values scale_values : kAllValues) {
        for (const Values values : {kFine, Values::sparse, Values::tiny}) {
          expect_models_bits(pairing.in({.m = 9,
                                         .n = 20,
                                         .k = 140,
                                         .values = values,
                                         .split_k = values == Values::tiny ? 2 : 1,
                                         .scale_a = kind,
                                         .scale_b = kind,
                                         .scale_values = scale_values}));
        }
      }
    }
  }
}

TEST_P(GemmTypes, HoldForOrderedGemv) {
  for (const Pairing& pairing : pairings()) {
    for (const Storage storage : {Storage::columns, Storage::rows}) {
      SampleSpec spec =
          pairing.in({.m = 1, .n = 140, .k = 150, .values = kFine, .split_k = 2, .beta = 0.5, .b = storage});
      spec.bias = spec.output;
      spec.scale_b = pairing.scalings().back();
      if (spec.scale_b) spec.scale_a = Scaling::tensor;
      const Sample sample(spec);
      const PlacedSample placed(sample, device());
      GemmOptions options = placed.options();
      std::swap(options.scale_a, options.scale_b);
      gemv(context(), placed.b().transposed(), support::first_row(placed.a()), support::first_row(placed.c()),
           options);
      EXPECT_TRUE(same_bits(placed.read_c(), model_result(sample, arithmetic()))) << describe(spec);
    }
  }
}

TEST_P(GemmTypes, IgnoreTheCallersFloatingPointEnvironment) {
  for (const Pairing& pairing : families()) {
    const std::optional<Scaling> kind = pairing.scalings().back();
    const Sample sample(pairing.in({.m = 20,
                                    .n = 70,
                                    .k = 140,
                                    .values = kind ? kFine : Values::tiny,
                                    .split_k = 2,
                                    .alpha = 0.1,
                                    .scale_a = kind,
                                    .scale_b = kind,
                                    .scale_values = Values::tiny}));
    const HostMatrix expected = model_result(sample, arithmetic());
    in_each_float_environment(
        [&] { EXPECT_TRUE(same_bits(run(sample), expected)) << describe(sample.spec); });
  }
}

TEST_P(GemmTypes, F32IsTf32OnlyOnRequest) {
  EXPECT_EQ(dot_of({.input = DType::f32}, {1}, {2049}), 2049);
  EXPECT_EQ(dot_of({.input = DType::f32, .arithmetic = arithmetic()}, {1}, {2049}), 2048);
}

TEST_P(GemmTypes, Tf32DropsLowBitsEvenFromANan) {
  Sample sample({.m = 1, .n = 1, .k = 1, .input = DType::f32, .arithmetic = arithmetic()});
  sample.a.set_bits(0, 0, 0xFF801FFF);
  sample.b.fill(1);
  EXPECT_EQ(run(sample).bits(0, 0), 0xFF800000);
}

// The product is 1 - 2^-46 (for f64, 1 - 2^-104), which a rounding of its own would make 1.
TEST_P(GemmTypes, IeeeFusesEachProduct) {
  EXPECT_EQ(dot_of({.input = DType::f32}, {-1, 1 + 0x1p-23}, {1, 1 - 0x1p-23}), -0x1p-46);
  EXPECT_EQ(dot_of({.input = DType::f64, .output = DType::f64}, {-1, 1 + 0x1p-52}, {1, 1 - 0x1p-52}),
            -0x1p-104);
}

TEST_P(GemmTypes, ALeafThatUnderflowsIsPlusZero) {
  EXPECT_FALSE(std::signbit(dot_of({.input = DType::f32}, {-0x1p-100}, {0x1p-100})));
  EXPECT_FALSE(std::signbit(dot_of({.input = DType::f64, .output = DType::f64}, {-0x1p-600}, {0x1p-600})));
}

TEST_P(GemmTypes, NoBatchSizeNarrowsF32Activations) {
  for (const int m : {1, 63, 64, 300}) {
    Sample sample({.m = m, .n = 1, .k = 1, .input = DType::f32, .input_b = DType::f16});
    sample.a.fill(70000);
    sample.b.fill(0.0625);
    HostMatrix expected = sample.c;
    expected.fill(4375);
    EXPECT_TRUE(same_bits(run(sample), expected)) << m;
  }
}

// Only the first part loses its ones beside 2^16.
TEST_P(GemmTypes, Fp8SumsRestartEvery128Terms) {
  const SampleSpec spec{.input = DType::e4m3};
  if (!offers(spec)) GTEST_SKIP() << "8-bit floats need sm_90";
  std::vector<double> values(4096, 1);
  values.front() = 256;
  EXPECT_EQ(dot_of(spec, values, values), 69504);
}

TEST_P(GemmTypes, I8IsExactUpToTheLastKThatFits) {
  constexpr std::int64_t kLast = (1 << 17) - 1;
  const SampleSpec spec{.input = DType::i8, .output = DType::i32, .split_k = 4};
  const std::vector<double> least(kLast, -128);
  EXPECT_EQ(dot_of(spec, least, least), 128 * 128 * kLast);
  EXPECT_EQ(dot_of(spec, least, std::vector<double>(kLast, 127)), -128 * 127 * kLast);

  for (const DType output : {DType::i32, DType::f32}) {
    const Sample sample({1, 1, kLast + 1, DType::i8, output, Values::huge});
    PlacedSample placed(sample, device());
    EXPECT_THAT([&] { placed.run(context()); },
                fails_with(Status::unsupported,
                           "K is 131072, but a sum of more than 131071 i8 products could "
                           "overflow; the nearest is several calls"));
    EXPECT_TRUE(same_bits(placed.read_c(), sample.c));
  }
}

// 2^24 + 3 is a tie in f32. Rounding the running sum would lose each of the ones.
TEST_P(GemmTypes, I8RoundsItsSumToF32Once) {
  std::vector<double> values(1024, -128);
  values.resize(1024 + 3, 1);
  EXPECT_EQ(dot_of({.input = DType::i8}, values, values), 0x1p24 + 4);
}

}  // namespace
}  // namespace repro::tests
