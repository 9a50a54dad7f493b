// gemv on each device: exact against MPFR, and ordered against the model of gemm.
#include <cfloat>
#include <cmath>

#include "reference/formats.hpp"
#include "tests/support/reduce_testing.hpp"

namespace repro::tests {
namespace {

constexpr std::array kLayouts{Storage::rows, Storage::columns};
constexpr double kInfinity = INFINITY;

// One element of an f64 gemv.
struct Expression {
  double alpha;
  std::vector<double> row;
  std::vector<double> x;
  double beta = 0;
  double old = NAN;
  double bias = 0;
};

class Gemv : public OnEachDevice<ReductionTest> {
 protected:
  void expect_value(const Expression& expression, double value, DType output = DType::f64) const {
    constexpr int kRows = 3;
    for (const Storage layout : kLayouts) {
      ReductionSample sample({.operation = Reduction::gemv,
                              .length = std::ssize(expression.row),
                              .results = kRows,
                              .input = DType::f64,
                              .output = output,
                              .x = layout,
                              .alpha = expression.alpha,
                              .beta = expression.beta,
                              .bias = DType::f64});
      for (int k = 0; k < sample.spec.length; ++k) {
        for (int row = 0; row < kRows; ++row) sample.x.set(row, k, expression.row[k]);
        sample.y.set(0, k, expression.x[k]);
      }
      sample.out.fill(expression.old);
      sample.bias.fill(expression.bias);
      HostMatrix expected = sample.out;
      for (int row = 0; row < kRows; ++row) expected.set_bits(0, row, reference::round_to(value, output));
      EXPECT_TRUE(same_bits(run(sample, Mode::exact), expected)) << describe(sample.spec);
      EXPECT_TRUE(same_bits(expected_result(sample, Mode::exact), expected))
          << "the reference, " << describe(sample.spec);
    }
  }
};
REPRO_RUN_ON_EACH_DEVICE(Gemv);

TEST_P(Gemv, HoldsForEveryTypeAndKindOfValue) {
  std::uint64_t turn = 0;
  for (const DType input : kAllTypes) {
    for (const DType output : kAllTypes) {
      for (const Values values : kReductionValues) {
        for (const Storage layout : kLayouts) {
          for (const bool cancel : {false, true}) {
            ReductionSpec spec{Reduction::gemv, 70, 19, input, output, values, cancel, layout};
            spec.seed = ++turn;
            spec.alpha = turn % 3 == 0 ? 1 : -0.3;
            spec.beta = turn % 7 < 3 ? 0 : 1.7;
            if (turn % 5 < 4) spec.bias = kAllTypes[turn % 5];
            expect_references_bits(spec);
          }
        }
      }
    }
  }
}

TEST_P(Gemv, HoldsForEveryShape) {
  for (const auto& [rows, length] : {std::pair{0, 0},
                                     {0, 9},
                                     {9, 0},
                                     {1, 1},
                                     {3000, 1},
                                     {2049, 5},
                                     {257, 64},
                                     {65, 257},
                                     {17, 2049},
                                     {1, 40'000},
                                     {3, 20'001}}) {
    for (const DType input : kAllTypes) {
      for (const Storage layout : kLayouts) {
        expect_references_bits({.operation = Reduction::gemv,
                                .length = length,
                                .results = rows,
                                .input = input,
                                .output = accumulator_type(input),
                                .x = layout,
                                .alpha = 3,
                                .beta = -1,
                                .bias = input,
                                .split_k = 4});
      }
    }
  }
}

TEST_P(Gemv, HoldsForEveryStorage) {
  std::uint64_t turn = 0;
  for (const Storage a : kReductionStorages) {
    for (const Storage x : kReductionStorages) {
      for (const Storage y : {Storage::rows, Storage::strided, Storage::reversed}) {
        const DType input = kAllTypes[++turn % 4];
        expect_references_bits({.operation = Reduction::gemv,
                                .length = 83,
                                .results = 21,
                                .input = input,
                                .output = accumulator_type(input),
                                .x = a,
                                .y = x,
                                .out = y,
                                .beta = 0.5,
                                .bias = input});
      }
    }
  }
}

TEST_P(Gemv, HoldsForExtremeScales) {
  constexpr std::array kScales{0.0,   -0.0,  1.0,      -0.1,      0x1p-1074,  -0x1.8p-1060,
                               1e-41, 1e300, -DBL_MAX, kInfinity, double{NAN}};
  for (const double alpha : kScales) {
    for (const double beta : kScales) {
      for (const DType input : kAllTypes) {
        for (const Values values : {Values::sparse, Values::whole_range, Values::special}) {
          expect_references_bits({.operation = Reduction::gemv,
                                  .length = 6,
                                  .results = 24,
                                  .input = input,
                                  .output = accumulator_type(input),
                                  .values = values,
                                  .x = kLayouts[values == Values::sparse ? 1 : 0],
                                  .alpha = alpha,
                                  .beta = beta,
                                  .bias = values == Values::special ? std::optional(input) : std::nullopt});
        }
      }
    }
  }
}

// With y the rounded product, a * x - y is only the rounding error, which no estimate of the product gives.
TEST_P(Gemv, FindsAResidual) {
  for (const DType input : kAllTypes) {
    for (const Storage layout : kLayouts) {
      ReductionSample sample({.operation = Reduction::gemv,
                              .length = 500,
                              .results = 40,
                              .input = input,
                              .output = DType::f64,
                              .values = Values::spread,
                              .x = layout,
                              .alpha = 0.1});
      sample.out = expected_result(sample, Mode::exact);
      sample.spec.beta = -1;
      expect_references_bits(sample);
    }
  }
}

TEST_P(Gemv, LetsTheLeastTermBreakATie) {
  constexpr double kLeast = 0x1p-1074;
  for (const DType output : kAllTypes) {
    const double half = std::ldexp(0.5, -reference::format_of(output).fraction_bits);
    const double above = 1 + 2 * half;
    expect_value({1, {1, half}, {1, 1}}, 1, output);
    expect_value({1, {above, half}, {1, 1}}, 1 + 4 * half, output);
    expect_value({1, {1, half, kLeast}, {1, 1, kLeast}}, above, output);
    expect_value({1, {1, half}, {1, 1}, 0, NAN, kLeast}, above, output);
    expect_value({1, {1, half}, {1, 1}, kLeast, 1}, above, output);
    expect_value({kLeast, {kLeast}, {kLeast}, half, 1, 1}, above, output);
    expect_value({-kLeast, {kLeast}, {kLeast}, half, 1, above}, above, output);
  }
}

TEST_P(Gemv, NeitherOverflowsNorUnderflowsOnTheWay) {
  expect_value({0x1p-1074, {0x1p1023, 0x1p1023}, {0x1p1023, 0x1p1023}}, 0x1p973);
  expect_value({0x1p1023, {0x1p-1074}, {0x1p-1000}}, 0x1p-1051);
  expect_value({DBL_MAX, {DBL_MAX}, {1}, -DBL_MAX, DBL_MAX, 0x1p-1074}, 0x1p-1074);
  expect_value({DBL_MAX, {DBL_MAX, DBL_MAX}, {DBL_MAX, -DBL_MAX}, 0, NAN, 3}, 3);
  expect_value({-DBL_MAX, {DBL_MAX, DBL_MAX}, {DBL_MAX, DBL_MAX}, DBL_MAX, DBL_MAX}, -kInfinity);
}

TEST_P(Gemv, SignsOnlyAZeroThatWasRounded) {
  expect_value({-0x1p-1074, {0x1p-1074}, {0x1p-1074}}, -0.0);
  expect_value({-1, {0}, {1}, 1, -0.0, -0.0}, 0.0);
  expect_value({-1, {2}, {3}, 2, 1, 4}, 0.0);
}

TEST_P(Gemv, ScalesTheWholeDotByAnInfiniteAlpha) {
  expect_value({kInfinity, {1, 1}, {1, -1}}, NAN);
  expect_value({kInfinity, {}, {}}, NAN);
  expect_value({kInfinity, {1, 1, 0x1p-1074}, {1, -1, -0x1p-1074}}, -kInfinity);
  expect_value({kInfinity, {1}, {1}, 0, NAN, -kInfinity}, NAN);
  expect_value({-0x1p-1074, {kInfinity}, {1}}, -kInfinity);
  expect_value({1, {1}, {1}, kInfinity, 0}, NAN);
}

TEST_P(Gemv, DoesNotReadTheOperandsWhenAlphaIsZero) {
  const ReductionSample sample(
      {.operation = Reduction::gemv, .length = 7, .results = 5, .input = DType::bf16, .alpha = 0, .beta = 2});
  const BFloat16* nowhere = nullptr;
  for (const Mode mode : kModes) {
    const PlacedReduction placed(sample, device());
    gemv(context(), row_major(nowhere, 5, 7), vector_view(nowhere, 7), placed.out(),
         placed.gemv_options(mode));
    EXPECT_TRUE(same_bits(placed.read_out(), expected_result(sample, mode))) << name(mode);
  }
}

TEST_P(Gemv, TakesInputsThatRepeat) {
  ReductionSample sample(
      {.operation = Reduction::gemv, .length = 100, .results = 6, .input = DType::f16, .bias = DType::f32});
  const ReductionSample distinct = sample;
  for (int i = 0; i < 6 * 100; ++i) sample.x.set_bits(i / 100, i % 100, distinct.x.bits(0, i % 100));
  sample.y.fill(reference::element(distinct.y.view(), 0, 0));
  sample.bias.fill(reference::element(distinct.bias.view(), 0, 0));
  for (const Mode mode : kModes) {
    const PlacedReduction placed(distinct, device());
    MatrixView a = placed.matrix();
    VectorView x = placed.y();
    GemmOptions options = placed.gemv_options(mode);
    a.row_stride = x.stride = options.bias->stride = 0;
    gemv(context(), a, x, placed.out(), options);
    EXPECT_TRUE(same_bits(placed.read_out(), expected_result(sample, mode, arithmetic()))) << name(mode);
  }
}

TEST_P(Gemv, IsExactWhateverArithmeticIsNamed) {
  const ReductionSample sample({Reduction::gemv, 300, 9, DType::bf16, DType::f32, Values::spread});
  for (const Arithmetic named : {Arithmetic::hopper, Arithmetic::ampere}) {
    const PlacedReduction placed(sample, device());
    gemv(context(), placed.matrix(), placed.y(), placed.out(),
         {.mode = Mode::exact, .arithmetic = named, .split_k = 8});
    EXPECT_TRUE(same_bits(placed.read_out(), expected_result(sample, Mode::exact))) << name(named);
  }
}

}  // namespace
}  // namespace repro::tests
