// Sums, dots and norms on each device against MPFR and the plain tree, through the public API.
#include <cmath>

#include "reference/formats.hpp"
#include "tests/support/reduce_testing.hpp"

namespace repro::tests {
namespace {

using ReduceResults = OnEachDevice<ReductionTest>;
REPRO_RUN_ON_EACH_DEVICE(ReduceResults);

TEST_P(ReduceResults, HoldForEveryTypeAndKindOfValue) {
  std::uint64_t seed = 0;
  for (const Reduction operation : kVectorReductions) {
    for (const DType input : kAllTypes) {
      for (const DType output : kAllTypes) {
        for (const Values values : kReductionValues) {
          for (const int length : {1, 3, 70, 600}) {
            expect_references_bits({.operation = operation,
                                    .length = length,
                                    .input = input,
                                    .output = output,
                                    .values = values,
                                    .seed = ++seed});
          }
        }
      }
    }
  }
}

TEST_P(ReduceResults, HoldWhenEveryKindOfValueCancels) {
  for (const Reduction operation : {Reduction::sum, Reduction::dot}) {
    for (const DType input : kAllTypes) {
      for (const Values values : kReductionValues) {
        for (const int length : {4, 101, 9000}) {
          expect_references_bits(
              {operation, length, 1, input, accumulator_type(input), values, /*cancel=*/true});
        }
      }
    }
  }
}

TEST_P(ReduceResults, HoldForEveryShortLength) {
  for (const Reduction operation : kVectorReductions) {
    for (const DType input : kAllTypes) {
      for (int length = 0; length <= 130; ++length) {
        expect_references_bits({operation, length, 1, input, accumulator_type(input), Values::spread});
      }
    }
  }
}

// MPFR would take long over every combination, so the operations and types take turns.
TEST_P(ReduceResults, HoldForLengthsAroundPowersOfTwo) {
  std::uint64_t turn = 0;
  for (int log2_length = 8; log2_length <= 20; ++log2_length) {
    for (const int excess : {-1, 0, 1}) {
      for (int repeat = 0; repeat < (log2_length <= 14 ? 17 : 1); ++repeat, ++turn) {
        const DType input = kAllTypes[turn % 4];
        expect_references_bits({.operation = kVectorReductions[(turn + turn / 4) % 4],
                                .length = (1 << log2_length) + excess,
                                .input = input,
                                .output = accumulator_type(input),
                                .values = Values::half_range,
                                .seed = turn});
      }
    }
  }
}

TEST_P(ReduceResults, HoldForMillionsOfTermsThatCancel) {
  expect_references_bits(
      {Reduction::sum, (1 << 22) + 1, 1, DType::f32, DType::f32, Values::whole_range, /*cancel=*/true});
}

TEST_P(ReduceResults, HoldForEveryStrideAndOffset) {
  for (const DType input : kAllTypes) {
    const DType output = accumulator_type(input);
    for (const Storage x : kReductionStorages) {
      for (const Reduction operation : {Reduction::sum, Reduction::asum, Reduction::nrm2}) {
        expect_references_bits({operation, 2500, 1, input, output, Values::spread, false, x});
      }
      for (const Storage y : kReductionStorages) {
        expect_references_bits({Reduction::dot, 1100, 1, input, output, Values::spread, false, x, y});
      }
    }
    for (int offset = 0; offset < 64; ++offset) {
      expect_references_bits({.operation = Reduction::dot,
                              .length = 1100,
                              .input = input,
                              .output = output,
                              .values = Values::spread,
                              .x_offset = offset % 8,
                              .y_offset = offset / 8});
    }
  }
}

TEST_P(ReduceResults, TakeInputsThatRepeatAnElement) {
  for (const DType input : kAllTypes) {
    const ReductionSample distinct({Reduction::dot, 5001, 1, input, accumulator_type(input)});
    ReductionSample sample = distinct;
    sample.x.fill(reference::element(distinct.x.view(), 0, 0));
    const PlacedReduction placed(distinct, device());
    VectorView repeated = placed.x();
    repeated.stride = 0;
    for (const Mode mode : kModes) {
      const auto expect_result_of = [&](Reduction operation) {
        sample.spec.operation = operation;
        EXPECT_TRUE(same_bits(placed.read_out(), expected_result(sample, mode)))
            << name(mode) << " " << describe(sample.spec);
      };
      dot(context(), repeated, placed.y(), placed.scalar_out(), {mode});
      expect_result_of(Reduction::dot);
      sum(context(), repeated, placed.scalar_out(), {mode});
      expect_result_of(Reduction::sum);
      dot(context(), placed.y(), repeated, placed.scalar_out(), {mode});
      expect_result_of(Reduction::dot);
      nrm2(context(), repeated, placed.scalar_out(), {mode});
      expect_result_of(Reduction::nrm2);
      sum(context(), {repeated.data, input, 5001, 1, 0, 0}, 0, placed.out(), {mode});
      expect_result_of(Reduction::column_sums);
    }
  }
}

TEST_P(ReduceResults, HoldAlongEitherAxisOfEveryShape) {
  constexpr std::array<std::array<int, 2>, 16> kLengthsAndResults{{{0, 0},
                                                                   {0, 5},
                                                                   {5, 0},
                                                                   {1, 1},
                                                                   {1, 3000},
                                                                   {2, 2500},
                                                                   {3, 5000},
                                                                   {17, 1030},
                                                                   {32, 257},
                                                                   {33, 33},
                                                                   {128, 65},
                                                                   {257, 63},
                                                                   {1025, 17},
                                                                   {4096, 4},
                                                                   {9001, 2},
                                                                   {20'000, 1}}};
  std::uint64_t seed = 0;
  for (const Reduction operation : kAxisSums) {
    for (const DType input : kAllTypes) {
      for (const auto& [length, results] : kLengthsAndResults) {
        for (const Storage x : {Storage::rows, Storage::packed_rows}) {
          expect_references_bits({.operation = operation,
                                  .length = length,
                                  .results = results,
                                  .input = input,
                                  .output = accumulator_type(input),
                                  .values = Values::half_range,
                                  .cancel = x == Storage::rows,
                                  .x = x,
                                  .seed = ++seed});
        }
      }
    }
  }
}

TEST_P(ReduceResults, HoldAlongEitherAxisOfEveryStorage) {
  std::uint64_t turn = 0;
  for (const Reduction operation : kAxisSums) {
    for (const Storage x : kReductionStorages) {
      for (const Storage out :
           {Storage::rows, Storage::misaligned_rows, Storage::strided, Storage::reversed}) {
        for (const DType input : kAllTypes) {
          const Values values = kReductionValues[++turn % kReductionValues.size()];
          expect_references_bits(
              {operation, 83, 37, input, kAllTypes[turn % 5 % 4], values, false, x, Storage::rows, out});
        }
      }
    }
  }
}

TEST_P(ReduceResults, HoldForRandomCalls) {
  for (std::uint64_t seed = 0; seed < 600; ++seed) expect_references_bits(random_reduction(seed, 30'000));
}

TEST_P(ReduceResults, FindASpecialValueAnywhere) {
  constexpr int kLength = 2051;
  for (const Reduction operation : kVectorReductions) {
    for (const DType input : kAllTypes) {
      const ReductionSample finite({operation, kLength, 1, input, input});
      for (const auto& [first, second] : {std::pair<double, double>{INFINITY, 1},
                                          {-INFINITY, -INFINITY},
                                          {INFINITY, -INFINITY},
                                          {-NAN, 1},
                                          {INFINITY, NAN}}) {
        for (const int position : {0, 1029, kLength - 1}) {
          ReductionSample sample = finite;
          sample.x.set(0, position, first);
          sample.x.set(0, (position + 777) % kLength, second);
          expect_references_bits(sample);
        }
      }
    }
  }
}

TEST_P(ReduceResults, AreNeverMinusZeroForZeros) {
  for (const Reduction operation : kVectorReductions) {
    for (const DType input : kAllTypes) {
      for (const int length : {1, 2, 64, 4096, 1 << 16}) {
        ReductionSample sample({operation, length, 1, input, input});
        sample.x.fill(-0.0);
        sample.y.fill(1);
        for (const Mode mode : kModes)
          EXPECT_EQ(run(sample, mode).bits(0, 0), 0U) << name(mode) << " " << describe(sample.spec);
      }
    }
  }
}

// Each norm is halfway between two numbers of the output type, or a least subnormal's square beyond that.
TEST_P(ReduceResults, RoundTheRootOfATieAndOfItsNeighbour) {
  for (const DType output : kAllTypes) {
    const std::uint64_t two_to_precision = 2 * reference::format_of(output).implicit_bit();
    for (const std::uint64_t step : {0, 2, 4, 6}) {
      // 5 * odd has one bit more than the output holds, and 3 * odd and 4 * odd have no more.
      const std::uint64_t odd = ((two_to_precision / 5 + 1) | 1) + step;
      for (const double beyond : {0.0, 0x1p-1074}) {
        for (const int exponent : {0, reference::format_of(output).least_exponent() + 1}) {
          ReductionSample sample({Reduction::nrm2, 3, 1, DType::f64, output});
          sample.x.set(0, 0, std::ldexp(3 * odd, exponent));
          sample.x.set(0, 1, -std::ldexp(4 * odd, exponent));
          sample.x.set(0, 2, beyond);
          expect_references_bits(sample);
        }
      }
    }
  }
}

}  // namespace
}  // namespace repro::tests
