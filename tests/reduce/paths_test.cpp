// Every SIMD target, and which way exact results were reached.
#include "bench/harness/recomputed.hpp"
#include "tests/support/cpu_targets.hpp"
#include "tests/support/reduce_testing.hpp"

namespace repro::tests {
namespace {

class ReduceTarget : public CpuTargetTest {
 protected:
  void expect_references_bits(const ReductionSpec& spec) const {
    tests::expect_references_bits(ReductionSample(spec), context, Device::cpu);
  }
};
REPRO_RUN_ON_EACH_CPU_TARGET(ReduceTarget);

TEST_P(ReduceTarget, GivesTheReferencesBitsForRandomCalls) {
  for (std::uint64_t seed = 5000; seed < 5400; ++seed) expect_references_bits(random_reduction(seed, 10'000));
}

TEST_P(ReduceTarget, GivesTheReferencesBitsAtEveryLengthOfALastBlock) {
  for (const DType input : kAllTypes) {
    for (std::int64_t length = 0; length < 290; ++length) {
      const Reduction operation = kVectorReductions.at(length % kVectorReductions.size());
      expect_references_bits(
          {.operation = operation, .length = length, .input = input, .output = accumulator_type(input)});
    }
  }
}

// A bound that was too small would accept these: all terms but a few cancel, and they lie just far enough
// apart for the estimate to lose bits that count.
TEST_P(ReduceTarget, GivesTheReferencesBitsWhereTheEstimateFails) {
  for (const DType input : kAllTypes) {
    for (const DType output : {DType::f32, DType::f64}) {
      for (const Values values : {Values::spread, Values::half_range, Values::whole_range}) {
        for (const Reduction operation : {Reduction::sum, Reduction::dot}) {
          expect_references_bits({operation, 3000, 1, input, output, values, true});
        }
      }
    }
  }
}

// On both sides of the narrowest and the widest band, of a step's columns, and of a run.
TEST_P(ReduceTarget, GivesTheReferencesBitsForRowsThatLieSideBySide) {
  using Shape = std::array<std::int64_t, 2>;
  // More threads would get narrower bands.
  const core::Tuning tuning = core::Backend::of(context).tuning;
  context = Context::cpu({.threads = 1});
  core::Backend::of(context).tuning = tuning;
  std::uint64_t seed = 0;
  for (const DType input : kAllTypes) {
    for (const auto& [rows, length] :
         {Shape{15, 9}, {16, 0}, {16, 8}, {17, 1}, {47, 71}, {33, 300}, {1030, 7}, {1041, 3}, {18, 4107}}) {
      for (const Reduction operation : {Reduction::row_sums, Reduction::gemv}) {
        for (const DType output : {DType::f32, DType::f64}) {
          ++seed;
          expect_references_bits({.operation = operation,
                                  .length = length,
                                  .results = rows,
                                  .input = input,
                                  .output = output,
                                  .values = kReductionValues.at(seed % kReductionValues.size()),
                                  .cancel = seed % 5 == 0,
                                  .x = seed % 3 == 0 ? Storage::misaligned_columns : Storage::packed_columns,
                                  .y = kReductionStorages.at(seed / 3 % kReductionStorages.size()),
                                  .seed = seed});
        }
      }
    }
  }
}

TEST_P(ReduceTarget, RecomputesNoOrdinaryRowsThatLieSideBySide) {
  for (const DType input : {DType::f32, DType::f64}) {
    ReductionSample sample(
        {Reduction::gemv, 1100, 40, input, input, Values::fine_normal, false, Storage::columns});
    const auto recomputed = [&] {
      return bench::count_recomputed(context, Device::cpu,
                                     [&] { tests::expect_references_bits(sample, context, Device::cpu); });
    };
    EXPECT_EQ(recomputed(), 0U) << name(input);
    sample.x.fill(0);
    EXPECT_EQ(recomputed(), 0U) << name(input);
  }
}

TEST(ReduceThreads, MayShareABandOrTakeOneEach) {
  for (const auto& [rows, length] : {std::pair{70, 4500}, {900, 300}}) {
    const ReductionSample sample(
        {Reduction::gemv, length, rows, DType::f32, DType::f32, Values::spread, false, Storage::columns});
    const HostMatrix expected = expected_result(sample, Mode::exact);
    for (const int threads : {2, 5}) {
      EXPECT_TRUE(
          same_bits(PlacedReduction(sample, Device::cpu).run(Context::cpu({.threads = threads}), Mode::exact),
                    expected))
          << threads;
    }
  }
}

class Recompute : public OnEachDevice<ReductionTest> {
 protected:
  // The results that were recomputed, once all are known to be right.
  std::uint64_t count_in(const ReductionSpec& spec) { return count_in(ReductionSample(spec)); }
  std::uint64_t count_in(const ReductionSample& sample) {
    return bench::count_recomputed(context(), device(), [&] {
      EXPECT_TRUE(same_bits(run(sample, Mode::exact), expected_result(sample, Mode::exact)))
          << describe(sample.spec);
    });
  }
};
REPRO_RUN_ON_EACH_DEVICE(Recompute);

TEST_P(Recompute, IsNotNeededForOrdinaryData) {
  for (const DType input : kAllTypes) {
    for (const DType output : {DType::f32, DType::f64}) {
      for (const Reduction operation : kVectorReductions) {
        const ReductionSpec spec{operation, 50'000, 1, input, output, Values::fine_normal};
        EXPECT_EQ(count_in(spec), 0U) << describe(spec);
      }
    }
  }
}

TEST_P(Recompute, IsNotNeededForTermsOfManySizesOrForZeros) {
  for (const DType input : kAllTypes) {
    EXPECT_EQ(count_in({Reduction::asum, 50'000, 1, input, DType::f64, Values::half_range}), 0U)
        << name(input);
    for (const Reduction operation : kVectorReductions) {
      ReductionSample zeros({operation, 5000, 1, input, input});
      zeros.x.fill(0);
      EXPECT_EQ(count_in(zeros), 0U) << describe(zeros.spec);
    }
  }
}

TEST_P(Recompute, RunsForEachResultThatCancels) {
  for (const DType input : {DType::bf16, DType::f32, DType::f64}) {
    for (const std::int64_t length : {700, 300'000}) {
      EXPECT_EQ(count_in({Reduction::sum, length, 1, input, input, Values::whole_range, true}), 1U);
    }
    for (const Reduction operation : {Reduction::row_sums, Reduction::column_sums, Reduction::gemv}) {
      EXPECT_EQ(count_in({operation, 700, 45, input, input, Values::whole_range, true}), 45U);
    }
  }
}

TEST_P(Recompute, RunsForANormWhoseSquaresLeaveTheRange) {
  for (const Values values : {Values::least, Values::greatest}) {
    EXPECT_EQ(count_in({Reduction::nrm2, 3, 1, DType::f64, DType::f64, values}), 1U);
  }
}

}  // namespace
}  // namespace repro::tests
