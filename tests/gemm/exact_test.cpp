// Exact GEMM on each device against MPFR, over all that a call can vary.
#include "src/dumps/named_tensors.hpp"
#include "tests/support/exact_gemm_testing.hpp"
#include "tests/support/hard_sums.hpp"

namespace repro::tests {
namespace {

using ExactGemmResults = OnEachDevice<ExactGemmTest>;
REPRO_RUN_ON_EACH_DEVICE(ExactGemmResults);

HostMatrix read_matrix(const dumps::NamedTensors& file, const std::string& name) {
  const compare::TensorInfo& info = file.info(name);
  HostMatrix matrix(*library_dtype(info.type), info.shape.at(0), info.shape.at(1), Storage::packed_rows);
  std::ranges::copy(file.read(name), static_cast<std::byte*>(matrix.view().data));
  return matrix;
}

// Each case is one output among ordinary ones.
TEST_P(ExactGemmResults, HoldForSumsMadeToBeHard) {
  for (const DType dtype : kExactOutputs) {
    for (const HardSum& hard : hard_sums(dtype)) {
      SCOPED_TRACE(hard.name);
      Sample sample(exact_spec({dtype, dtype}, dtype, {.m = 3, .n = 3, .k = std::ssize(hard.x)}));
      for (std::int64_t k = 0; k < sample.spec.k; ++k) {
        sample.a.set(1, k, hard.x[k]);
        sample.b.set(k, 2, hard.y[k]);
      }
      const HostMatrix expected = model_result(sample, arithmetic());
      EXPECT_EQ(expected.bits(1, 2), reference::round_to(hard.want, dtype));
      expect_bits(sample, expected);
    }
  }
}

TEST_P(ExactGemmResults, MatchThoseWorkedOutElsewhere) {
  if (!test_data("")) GTEST_SKIP() << "REPRO_TEST_DATA is not set";
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(*test_data("cases/exact"))) {
    if (!entry.path().filename().string().starts_with("gemm-")) continue;
    SCOPED_TRACE(entry.path().filename().string());
    const dumps::NamedTensors file(entry.path());
    const HostMatrix a = read_matrix(file, "a");
    HostMatrix want = read_matrix(file, "want");
    const ConstMatrixView shape = want.view();
    // Any NaN stands for the contract's.
    for (std::int64_t i = 0; i < shape.rows * shape.cols; ++i) {
      const auto [row, col] = std::div(i, shape.cols);
      want.set_bits(row, col, reference::round_to(value_at(want, row, col), shape.dtype));
    }
    Sample sample(
        exact_spec({a.view().dtype, a.view().dtype}, shape.dtype,
                   {.m = shape.rows, .n = shape.cols, .k = a.view().cols, .c = Storage::packed_rows}));
    sample.a = a;
    sample.b = read_matrix(file, "b");
    sample.b.transpose();
    expect_bits(sample, want);
    EXPECT_TRUE(same_bits(model_result(sample, arithmetic()), want)) << "the reference";
    ++count;
  }
  EXPECT_GE(count, 128);
}

TEST_P(ExactGemmResults, HoldForEveryTypeAndKindOfValue) {
  std::vector<Values> kinds(kAllValues.begin(), kAllValues.end());
  kinds.insert(kinds.end(), kFiniteValues.begin(), kFiniteValues.end());
  std::uint64_t seed = 0;
  for (const Pairing& pairing : exact_pairings()) {
    for (const DType output : kExactOutputs) {
      for (const Values values : kinds) {
        const std::int64_t k = std::array{2, 17, 45}[++seed % 3];
        expect_mpfrs_bits(
            exact_spec(pairing, output, {.m = 7, .n = 10, .k = k, .values = values, .seed = seed}));
      }
    }
  }
}

TEST_P(ExactGemmResults, HoldForEveryLayout) {
  const std::vector<Pairing> pairings = exact_pairings();
  for (std::uint64_t turn = 0; turn < 8 * 8 * 4; ++turn) {
    const auto storage = [](std::uint64_t index) { return static_cast<Storage>(index % 8); };
    expect_mpfrs_bits(exact_spec(pairings[turn % pairings.size()], kExactOutputs[turn / 64],
                                 {.m = 6,
                                  .n = 9,
                                  .k = 37,
                                  .values = Values::fine_normal,
                                  .beta = 0.5,
                                  .bias = DType::f32,
                                  .a = storage(turn),
                                  .b = storage(turn / 8),
                                  .c = storage(turn % 11),
                                  .seed = turn}));
  }
}

TEST_P(ExactGemmResults, HoldForEveryShape) {
  for (const DType input : {DType::bf16, DType::f32, DType::f64}) {
    for (const auto& [m, n, k] : {std::array{0, 3, 4},
                                  {3, 0, 4},
                                  {3, 4, 0},
                                  {1, 1, 1},
                                  {1, 300, 70},
                                  {300, 1, 70},
                                  {129, 65, 9},
                                  {33, 257, 5},
                                  {3, 5, 4099}}) {
      expect_mpfrs_bits(exact_spec({input, input}, input,
                                   {.m = m, .n = n, .k = k, .values = Values::fine_normal, .bias = input}));
    }
  }
}

TEST_P(ExactGemmResults, HoldForEveryEpilogue) {
  constexpr double kInfinity = INFINITY;
  const std::vector<Pairing> pairings = exact_pairings();
  std::uint64_t turn = 0;
  for (const double alpha : {1.0, -0.1, 0x1p-1074, 1e-300, -1e300, 0.0, -0.0, kInfinity, std::nan("")}) {
    for (const double beta : {0.0, -0.0, 1.0, -3.3, 1e-310, 1e300, -kInfinity}) {
      for (std::size_t bias = 0; bias < 6; ++bias) {
        const Pairing& pairing = pairings[++turn % pairings.size()];
        SampleSpec spec =
            exact_spec(pairing, kExactOutputs[turn / 5 % 4],
                       {.m = 5,
                        .n = 9,
                        .k = 12,
                        .values = std::array{Values::sparse, Values::fine_normal, Values::special,
                                             Values::whole_range}[turn / 7 % 4],
                        .alpha = alpha,
                        .beta = beta,
                        .seed = turn});
        if (bias < 5) spec.bias = bias < 4 ? kExactOutputs[bias] : pairing.b;
        expect_mpfrs_bits(spec);
      }
    }
  }
}

TEST_P(ExactGemmResults, HoldForEveryForm) {
  std::uint64_t turn = 0;
  for (const Pairing& pairing : exact_pairings()) {
    for (const Form form : std::span(kAllForms).subspan(1)) {
      // Outputs of the first kind are mostly accepted, and those of the second recomputed.
      for (const Values values : {Values::fine_normal, Values::half_range}) {
        const bool grouped = is_grouped(form);
        ++turn;
        expect_mpfrs_bits(exact_spec(pairing, kExactOutputs[turn / 3 % 4],
                                     {.m = grouped ? 23 : 3,
                                      .n = 7,
                                      .k = 21,
                                      .values = values,
                                      .beta = turn % 3 == 0 ? 0.5 : 0,
                                      .bias = DType::f32,
                                      .seed = turn,
                                      .form = form,
                                      .products = 6,
                                      .repeat_a = !grouped && turn % 5 == 0 ? 2 : 1,
                                      .repeat_b = !grouped && turn % 7 < 2 ? 3 : 1,
                                      .per_product = turn % 5 != 1}));
      }
    }
  }
}

TEST_P(ExactGemmResults, HoldForRandomCalls) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    expect_mpfrs_bits(random_spec(seed, 48, arithmetic(), Mode::exact));
  }
}

TEST_P(ExactGemmResults, DoNotDependOnTheArithmeticOrTheSplit) {
  Sample sample({.m = 5, .n = 9, .k = 300, .values = Values::spread, .mode = Mode::exact});
  const HostMatrix expected = model_result(sample, arithmetic());
  for (const Arithmetic named : {Arithmetic::hopper, Arithmetic::ampere, Arithmetic::ieee}) {
    sample.spec.arithmetic = named;
    sample.spec.split_k *= 4;
    expect_bits(sample, expected);
  }
}

TEST_P(ExactGemmResults, KeepEveryBitOfAnFp8Sum) {
  Sample sample({.m = 1, .n = 1, .k = 4096, .input = DType::e4m3, .mode = Mode::exact});
  for (HostMatrix* operand : {&sample.a, &sample.b}) {
    operand->fill(1);
    operand->set(0, 0, 256);
  }
  HostMatrix expected = sample.c;
  expected.set(0, 0, 69631);
  expect_bits(sample, expected);
}

TEST_P(ExactGemmResults, IgnoreTheCallersFloatingPointEnvironment) {
  for (const DType type : {DType::f32, DType::f64}) {
    const Sample sample(
        exact_spec({type, type}, type,
                   {.m = 9, .n = 20, .k = 30, .values = Values::tiny, .alpha = 0.1, .beta = 1e-310}));
    const HostMatrix expected = model_result(sample, arithmetic());
    in_each_float_environment([&] { expect_bits(sample, expected); });
  }
}

}  // namespace
}  // namespace repro::tests
