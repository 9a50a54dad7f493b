// What must not change a row's bits.
#include "src/support/placed_matrix.hpp"
#include "tests/rows/rows_testing.hpp"

namespace repro::tests {
namespace {

using RowInvariance = OnEachDevice<RowsTest>;
REPRO_RUN_ON_EACH_DEVICE(RowInvariance);

// The bits of the first `count` results of a row.
std::vector<std::uint64_t> bits_of_row(const RowsSpec& spec, const HostMatrix& out, std::int64_t row,
                                       std::int64_t count) {
  if (gives_one_result(spec.function)) return {out.bits(0, row)};
  std::vector<std::uint64_t> bits(count);
  for (std::int64_t col = 0; col < count; ++col) bits[col] = out.bits(row, col);
  return bits;
}

// The row [4096, 1, 1, ...] shows any change of order. The other rows hold infinities and NaNs.
TEST_P(RowInvariance, ARowIsTheSameInAnyBatchAndLayout) {
  constexpr std::int64_t kLength = 4096;
  for (int function = 0; function < kRowFunctions; ++function) {
    std::set<std::vector<std::uint64_t>> results;
    for (const auto& [rows, storage] : {std::pair{1, Storage::rows},
                                        {2, Storage::misaligned_rows},
                                        {7, Storage::reversed},
                                        {33, Storage::columns},
                                        {255, Storage::rows},
                                        {256, Storage::packed_rows}}) {
      if (rows > 33 && is_activation(static_cast<RowFunction>(function))) continue;
      RowsSample sample({static_cast<RowFunction>(function), rows, kLength, DType::f32, DType::f32,
                         Values::any_bits, storage});
      const std::int64_t row = rows * 2 / 3;
      const bool exponentiates = !is_norm(sample.spec.function) && sample.spec.function != RowFunction::mean;
      for (int col = 0; col < kLength; ++col)
        sample.x.set(row, col, exponentiates ? 9.0 / (col + 1) : col == 0 ? 4096 : 1);
      results.insert(bits_of_row(sample.spec, run(sample).out, row, kLength));
    }
    EXPECT_EQ(results.size(), 1) << name(static_cast<RowFunction>(function));
  }
}

TEST_P(RowInvariance, MaskedEntriesAtTheEndChangeNothing) {
  using enum RowFunction;
  std::mt19937_64 random(5);
  for (int trial = 0; trial < 192; ++trial) {
    const DType dtype = kFloatTypes.at(trial % 4);
    RowsSpec spec{std::array{softmax, safe_softmax, log_softmax, logsumexp}.at(trial / 4 % 4), 2,
                  static_cast<std::int64_t>(1 + random() % (trial % 3 == 0 ? 5000 : 70)), dtype,
                  dtype == DType::f64 ? dtype : DType::f32};
    const RowsSample plain(spec);
    spec.length += static_cast<std::int64_t>(1 + random() % (trial % 5 == 0 ? 9000 : 200));
    RowsSample padded(spec);
    const reference::Format format = reference::format_of(dtype);
    const std::uint64_t minus_infinity = format.sign_bit() | format.infinity();
    for (std::int64_t col = 0; col < spec.length; ++col) {
      // The pattern before is the lowest number.
      padded.x.set_bits(1, col,
                        col < plain.spec.length ? plain.x.bits(1, col) : minus_infinity - random() % 2);
    }
    EXPECT_EQ(bits_of_row(spec, run(padded).out, 1, plain.spec.length),
              bits_of_row(spec, run(plain).out, 1, plain.spec.length))
        << describe(spec);
  }
}

TEST_P(RowInvariance, AFusedResidualEqualsANormOfTheSum) {
  for (const RowFunction function : {RowFunction::rms_norm, RowFunction::layer_norm}) {
    RowsSpec spec{
        .function = function, .rows = 3, .length = 576, .input = DType::bf16, .residual = DType::bf16};
    const RowsResults fused = run(RowsSample(spec));
    spec.residual.reset();
    RowsSample unfused(spec);
    unfused.x = fused.sum;
    EXPECT_TRUE(same_bits(run(unfused).out, fused.out));
  }
}

TEST_P(RowInvariance, OptionalOutputsChangeNothing) {
  const RowsSample sample({RowFunction::layer_norm, 3, 100});
  const RowsResults blank = sample.blank_results();
  const HostMatrix wide(DType::f64, 1, 3, Storage::strided);
  const support::PlacedMatrix x(sample.x, device());
  const support::PlacedMatrix rstd(wide, device());
  const RowsResults expected = expected_results(sample);
  for (const NormOptions& options : {NormOptions{}, NormOptions{.rstd = support::first_row(rstd.view())}}) {
    const support::PlacedMatrix out(blank.out, device());
    layer_norm(context(), x.view(), out.view(), options);
    EXPECT_TRUE(same_bits(out.read(), expected.out));
  }
  EXPECT_EQ(row_of(rstd.read()), row_of(expected.rstd));
}

TEST(RowThreads, AnyNumberInAnyFloatEnvironmentGivesTheSameBits) {
  for (int function = 0; function < kRowFunctions; ++function) {
    for (const auto& [rows, length] : {std::pair{1, 70'001}, {150, 500}}) {
      const RowsSample sample({static_cast<RowFunction>(function), rows, length, DType::f32, DType::f32,
                               rows == 1 ? Values::fine_normal : Values::spread});
      const RowsResults expected = sample.run(Context::cpu({.threads = 1}), Device::cpu);
      in_each_float_environment([&] {
        EXPECT_TRUE(same_results(sample.run(Context::cpu({.threads = 5}), Device::cpu), expected))
            << describe(sample.spec);
      });
    }
  }
}

}  // namespace
}  // namespace repro::tests
