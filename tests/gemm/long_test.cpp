// Products whose leaves are longer than one run.
#include "reference/formats.hpp"
#include "reference/ordered_model.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

using reference::kRunLength;

class LongProducts : public OnEachDevice<GemmTest> {
 protected:
  // x' x, in f32.
  [[nodiscard]] HostMatrix gram(const HostMatrix& x) const {
    const support::PlacedMatrix placed(x, device());
    const HostMatrix blank(DType::f32, x.view().cols, x.view().cols, Storage::rows);
    const support::PlacedMatrix result(blank, device());
    gemm(context(), placed.view().transposed(), placed.view(), result.view());
    return result.read();
  }

  // The greatest relative error of `gram`, for 4,000,000 x 4 values that are uniform in [0, 1).
  [[nodiscard]] double error_of_tall_gram(DType dtype) const {
    constexpr std::int64_t kRows = 4'000'000;
    HostMatrix x(dtype, kRows, 4, Storage::packed_rows);
    std::mt19937 random(1);
    double truth[4][4] = {};
    for (std::int64_t row = 0; row < kRows; ++row) {
      double values[4];
      for (int col = 0; col < 4; ++col) {
        // Cutting an f32 short gives a bf16.
        const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(random() >> 8) * 0x1p-24F);
        x.set_bits(row, col, dtype == DType::f32 ? bits : bits >> 16);
        values[col] = std::bit_cast<float>(dtype == DType::f32 ? bits : bits & 0xFFFF0000);
      }
      for (int i = 0; i < 16; ++i) truth[i / 4][i % 4] += values[i / 4] * values[i % 4];
    }
    const HostMatrix result = gram(x);
    double worst = 0;
    for (int i = 0; i < 16; ++i) {
      const double error =
          std::abs(reference::element(result.view(), i / 4, i % 4) / truth[i / 4][i % 4] - 1);
      if (!(error <= worst)) worst = error;
    }
    return worst;
  }
};
REPRO_RUN_ON_EACH_DEVICE(LongProducts);

// One chain in f32 would stop at 2^24.
TEST_P(LongProducts, CountTwentyMillionOnes) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    HostMatrix ones(dtype, 20'000'000, 1, Storage::packed_columns);
    ones.fill(1.0);
    EXPECT_EQ(reference::element(gram(ones).view(), 0, 0), 20'000'000) << name(dtype);
  }
}

TEST_P(LongProducts, KeepTheirDigitsOverFourMillionRows) {
  EXPECT_LT(error_of_tall_gram(DType::f32), 2e-5);
  EXPECT_LT(error_of_tall_gram(DType::bf16), 1e-3);
}

// With `split_k` 2, the last K has leaves of three runs each, so the tree has a gap in its middle.
TEST_P(LongProducts, GiveTheModelsBitsForEveryType) {
  for (const Pairing& pairing : pairings()) {
    if (pairing.a == DType::i8) continue;
    for (const auto& [k, split_k] : {std::pair{kRunLength + 1, 1}, {4 * kRunLength + 300, 2}}) {
      SampleSpec spec =
          pairing.in({.m = 1, .n = 2, .k = k, .values = Values::fine_normal, .split_k = split_k});
      if (split_k == 2) spec.scale_a = spec.scale_b = pairing.scalings().back();
      expect_models_bits(spec);
    }
  }
}

TEST_P(LongProducts, GiveTheModelsBitsInEveryFormAndLayout) {
  std::uint64_t seed = 0;
  for (const Form form : kAllForms) {
    for (const DType input : {DType::bf16, DType::f32}) {
      ++seed;
      expect_models_bits({.m = 2,
                          .n = 2,
                          .k = 2 * kRunLength + 77,
                          .input = input,
                          .values = Values::fine_normal,
                          .alpha = 0.3,
                          .beta = -1.7,
                          .bias = DType::f32,
                          .a = kAllStorages[seed % 6],
                          .b = kAllStorages[seed / 2 % 6],
                          .seed = seed,
                          .form = form,
                          .products = form == Form::dense ? 1 : 2});
    }
  }
}

TEST_P(LongProducts, IgnoreAppendedZerosAndTheOtherRows) {
  for (const DType input : {DType::bf16, DType::f32}) {
    Sample padded({.m = 9, .n = 3, .k = 5 * kRunLength + 5, .input = input, .values = Values::fine_normal});
    for (const std::int64_t k : {3 * kRunLength - 9, kRunLength, std::int64_t{1000}}) {
      for (std::int64_t zero = k; zero < padded.spec.k; ++zero) padded.a.set_bits(0, zero, 0);
      const PlacedSample placed(padded, device());
      placed.call_gemm(context());
      const HostMatrix expected = placed.read_c();
      MatrixView a = placed.a();
      MatrixView b = placed.b();
      MatrixView c = placed.c();
      a.cols = b.rows = k;
      a.rows = c.rows = 1;
      gemm(context(), a, b, c);
      EXPECT_TRUE(same_bits(placed.read_c(), expected)) << name(input) << " with K " << k;
    }
  }
}

TEST(LongProductsOnCpus, DoNotFollowTheNumberOfThreads) {
  for (const int split_k : {1, 2}) {
    const Sample sample({.m = 3,
                         .n = 5,
                         .k = 10 * kRunLength + 99,
                         .input = DType::f32,
                         .values = Values::fine_normal,
                         .split_k = split_k});
    PlacedSample placed(sample, Device::cpu);
    const HostMatrix expected = model_result(sample, Arithmetic::hopper);
    for (const int threads : {1, 2, 3, 7, 32})
      EXPECT_TRUE(same_bits(placed.run(Context::cpu({threads})), expected)) << threads << " threads";
  }
}

}  // namespace
}  // namespace repro::tests
