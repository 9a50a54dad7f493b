// Each device against the plain model, through the public API.
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

using GemmResults = OnEachDevice<GemmTest>;
REPRO_RUN_ON_EACH_DEVICE(GemmResults);

TEST_P(GemmResults, HoldForEveryKindOfValue) {
  for (const DType input : kInputTypes) {
    for (const DType output : {input, DType::f32}) {
      for (const Values values : kAllValues) {
        for (const int k : {1, 16, 40, 150}) {
          for (const Storage a : {Storage::rows, Storage::misaligned_rows}) {
            expect_models_bits(
                {.m = 19, .n = 70, .k = k, .input = input, .output = output, .values = values, .a = a});
          }
        }
      }
    }
  }
}

TEST_P(GemmResults, HoldForEveryLayout) {
  for (const Storage a : kAllStorages) {
    for (const Storage b : kAllStorages) {
      for (const Storage c : kAllStorages) {
        expect_models_bits(
            {.m = 21, .n = 37, .k = 83, .beta = 0.5, .bias = DType::bf16, .a = a, .b = b, .c = c});
      }
    }
  }
}

TEST_P(GemmResults, HoldForVectorsAndEmptyMatrices) {
  for (const int m : {0, 1, 9}) {
    for (const int n : {0, 1, 9}) {
      for (const int k : {0, 1, 70}) {
        for (const Storage storage : kAllStorages) {
          expect_models_bits({.m = m, .n = n, .k = k, .alpha = -2, .a = storage, .b = storage, .c = storage});
          expect_models_bits({.m = m,
                              .n = n,
                              .k = k,
                              .output = DType::bf16,
                              .split_k = 4,
                              .beta = 3,
                              .bias = DType::f32,
                              .a = storage});
        }
      }
    }
  }
}

TEST_P(GemmResults, HoldForEverySplit) {
  for (const int k : {1, 16, 17, 100, 128, 129, 1000, 4100}) {
    for (const int log2_split : {0, 1, 2, 3, 4, 6, 9, 62}) {
      expect_models_bits(
          {.m = 5, .n = 20, .k = k, .values = Values::spread, .split_k = std::int64_t{1} << log2_split});
    }
  }
}

TEST_P(GemmResults, HoldForEveryEpilogue) {
  for (const DType output : {DType::f16, DType::f32}) {
    for (const double alpha : {1.0, -0.1, 1e-41, 0.0, -0.0, 1e-60, static_cast<double>(INFINITY)}) {
      for (const double beta : {0.0, -0.0, 1.0, 1e-41, -3.3}) {
        for (const std::optional<DType> bias : {std::optional<DType>(), {DType::f16}, {DType::f32}}) {
          expect_models_bits({9, 70, 20, DType::f16, output, Values::sparse, 1, alpha, beta, bias});
        }
      }
    }
  }
}

TEST_P(GemmResults, HoldForRandomCalls) {
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    const SampleSpec spec = random_spec(seed, 150, arithmetic());
    if (offers(spec)) expect_models_bits(spec);
  }
}

TEST_P(GemmResults, TakeInputsThatRepeatARow) {
  const Sample sample({.m = 1, .n = 40, .k = 100});
  const HostMatrix row = model_result(sample, arithmetic());
  const PlacedSample placed(sample, GetParam());
  const Sample batch({.m = 6, .n = 40, .k = 0});
  const PlacedSample output(batch, GetParam());
  ConstMatrixView repeated = placed.a();
  repeated.rows = 6;
  repeated.row_stride = 0;
  gemm(context(), repeated, placed.b(), output.c());
  const HostMatrix result = output.read_c();
  for (int i = 0; i < 6 * 40; ++i) ASSERT_EQ(result.bits(i / 40, i % 40), row.bits(0, i % 40)) << i;
}

TEST_P(GemmResults, DoNotReadTheOperandsWhenAlphaIsZero) {
  const Sample sample({.m = 3, .n = 5, .k = 7, .alpha = 0, .beta = 2});
  const PlacedSample placed(sample, GetParam());
  const BFloat16* nowhere = nullptr;
  gemm(context(), row_major(nowhere, 3, 7), row_major(nowhere, 7, 5), placed.c(), placed.options());
  EXPECT_TRUE(same_bits(placed.read_c(), model_result(sample, arithmetic())));
}

TEST_P(GemmResults, IgnoreTheCallersFloatingPointEnvironment) {
  for (const SampleSpec& spec :
       {SampleSpec{40, 140, 90, DType::bf16, DType::f32, Values::tiny, 4, 0.1, 1e-41},
        SampleSpec{40, 140, 90, DType::f16, DType::f32, Values::normal, 4, 1e-41, 0}}) {
    const Sample sample(spec);
    const HostMatrix expected = model_result(sample, arithmetic());
    in_each_float_environment([&] {
      EXPECT_TRUE(
          same_bits(PlacedSample(sample, GetParam()).run(support::make_context(GetParam(), 3)), expected));
    });
  }
}

}  // namespace
}  // namespace repro::tests
