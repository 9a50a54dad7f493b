// Any way to share a reduction among a GPU's threads, and the way that the planner picks.
#include <bit>

#include "kernels/reduce/cuda/plan.hpp"
#include "src/core/backend.hpp"
#include "src/core/reduce/plan.hpp"
#include "src/core/scratch_sizes.hpp"
#include "tests/support/reduce_testing.hpp"

namespace repro::tests {
namespace {

using cuda::ReducePlan;

std::int64_t terms_covered(const cuda::ReducePass& pass, DType input, int parts) {
  const int teams_per_row = cuda::kReduceThreads / pass.shape.lanes / pass.shape.rows;
  return pass.steps * pass.shape.lanes * cuda::lane_step_terms(input) * teams_per_row * parts;
}

// Parts is at most `most_parts`.
int random_pass(std::mt19937_64& random, std::int64_t length, DType input, Mode mode, int most_parts,
                cuda::ReducePass& pass) {
  const int lanes_log2 = static_cast<int>(random() % 6);
  pass = {{1 << lanes_log2, 1 << random() % (9 - lanes_log2)}};
  const std::int64_t steps =
      std::max<std::int64_t>(arith::ceil_div(length, terms_covered(pass, input, 1)), 1);
  pass.steps = arith::ceil_div<std::int64_t>(steps, most_parts);
  if (mode == Mode::ordered) pass.steps = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(pass.steps));
  return static_cast<int>(arith::ceil_div(steps, pass.steps));
}

ReducePlan random_plan(std::mt19937_64& random, const ReductionSpec& spec, Mode mode) {
  ReducePlan plan;
  plan.parts = random_pass(random, spec.length, spec.input, mode, 1 << random() % 10, plan.first);
  random_pass(random, plan.parts, accumulator_type(spec.input), mode, 1, plan.second);
  if (mode == Mode::exact && plan.parts > 1 && spec.results < 100 && random() % 2 == 0) {
    plan.second.shape.rows = 1;
    plan.helpers = 2 + static_cast<int>(random() % 9);
  }
  return plan;
}

class ReducePlans : public OnGpu<ReductionTest> {
 protected:
  void try_plans(std::uint64_t seeds, std::int64_t max_terms, int plans) {
    std::mt19937_64 random(1);
    for (std::uint64_t seed = 0; seed < seeds; ++seed) {
      const ReductionSample sample(random_reduction(seed, max_terms));
      const ReductionSpec& spec = sample.spec;
      PlacedReduction placed(sample, Device::cuda);
      for (const Mode mode : kModes) {
        if (mode == Mode::ordered && (spec.operation == Reduction::gemv || spec.operation == Reduction::nrm2))
          continue;
        const HostMatrix expected = expected_result(sample, mode);
        for (int i = 0; i < plans; ++i) {
          core::Backend::of(context()).tuning.plan = random_plan(random, spec, mode);
          ASSERT_TRUE(same_bits(placed.run(context(), mode), expected))
              << name(mode) << " " << describe(spec) << ", plan " << i;
        }
      }
    }
  }
};

TEST_F(ReducePlans, AllGiveTheReferencesBits) { try_plans(600, 100'000, 8); }

// A warp takes eight steps at once while it can, and then single ones.
TEST_F(ReducePlans, KeepTheTreeWhereWarpsTakeGroupsOfSteps) {
  for (const DType input : kAllTypes) {
    for (const Reduction operation : {Reduction::sum, Reduction::asum}) {
      const std::int64_t length = 32 * cuda::lane_step_terms(input) * 333 + 5;
      const ReductionSample sample(
          {.operation = operation, .length = length, .input = input, .output = accumulator_type(input)});
      const HostMatrix expected = expected_result(sample, Mode::ordered);
      for (const std::int64_t steps : {8, 16, 64, 512}) {
        ReducePlan plan{.first = {{.lanes = 32}, steps}};
        plan.parts = static_cast<int>(arith::ceil_div(length, terms_covered(plan.first, input, 1)));
        core::Backend::of(context()).tuning.plan = plan;
        EXPECT_TRUE(same_bits(PlacedReduction(sample, Device::cuda).run(context(), Mode::ordered), expected))
            << describe(sample.spec) << ", " << steps << " steps";
      }
    }
  }
}

// The first estimate of such a gemv is in f32. These values leave many rows to the second, or to integers.
TEST_F(ReducePlans, SettleWhatTheEstimateOfPacksLeavesInDoubt) {
  for (const Values values :
       {Values::normal, Values::spread, Values::half_range, Values::tiny, Values::special}) {
    for (const bool cancel : {false, true}) {
      expect_references_bits({.operation = Reduction::gemv,
                              .length = 1100,
                              .results = 700,
                              .input = DType::bf16,
                              .output = DType::bf16,
                              .values = values,
                              .cancel = cancel,
                              .alpha = cancel ? 1 : 0.7,
                              .bias = cancel ? std::nullopt : std::optional(DType::bf16)});
    }
  }
}

// Few enough for compute-sanitizer.
TEST_F(ReducePlans, SmallSampleGivesTheReferencesBits) { try_plans(100, 10'000, 2); }

ReduceProblem random_problem(std::mt19937_64& random) {
  const auto size = [&](int most_bits) {
    return 1 + static_cast<std::int64_t>(random() >> (63 - random() % most_bits));
  };
  ReduceProblem problem{.mode = kModes.at(random() % 2), .rows = size(24), .x = {}, .y = {}, .out = {}};
  problem.length = size(31) - 1;
  problem.x = {nullptr, kAllTypes.at(random() % 4), problem.length, 1};
  if (random() % 2 == 0) problem.x = {nullptr, problem.x.dtype, 1, problem.rows};
  return problem;
}

TEST(ReducePlanner, FillsTheGpuWithColumnsOfAnySize) {
  for (const Mode mode : kModes) {
    for (const DType input : kAllTypes) {
      for (std::int64_t size = 2048; size < 40'000; size += size / 3) {
        const ReduceProblem problem{Terms::values, mode, size, size, {nullptr, input, 1, size}, {}, {}};
        const ReducePlan plan = core::plan_reduction(problem, 132, core::kDefaultScratchBytes);
        EXPECT_GE(size / plan.first.shape.rows * plan.parts, 2 * 132)
            << name(mode) << " " << name(input) << " " << size;
      }
    }
  }
}

TEST(ReducePlanner, SharesARecomputationEvenInLittleScratch) {
  const ReduceProblem problem{Terms::values, Mode::exact, 1, 1 << 28, {nullptr, DType::f32, 0, 1}, {}, {}};
  for (std::size_t scratch = 2500; scratch < 20'000; scratch += 100) {
    EXPECT_GT(core::plan_reduction(problem, 132, scratch).helpers, 132) << scratch;
  }
}

TEST(ReducePlanner, CoversEveryTermWithinAnyScratch) {
  std::mt19937_64 random(2);
  for (int i = 0; i < 20'000; ++i) {
    const ReduceProblem problem = random_problem(random);
    const std::size_t scratch = random() >> (63 - random() % 27);
    const ReducePlan plan = core::plan_reduction(problem, 1 + static_cast<int>(random() % 160), scratch);
    SCOPED_TRACE(::testing::Message() << problem.rows << " rows of " << problem.length << ", case " << i);
    ASSERT_GE(terms_covered(plan.first, problem.input(), plan.parts), problem.length);
    ASSERT_LE(plan.scratch_bytes(problem), std::min(scratch, core::kMaxReduceScratchBytes));
    ASSERT_LE(plan.scratch_bytes(problem),
              std::max<std::size_t>(problem.rows * problem.length * size_of(problem.input()) / 100,
                                    core::kOneWaveScratchBytes));
    ASSERT_LE(plan.first.shape.rows * plan.first.shape.lanes, cuda::kReduceThreads);
    if (plan.helpers > 1) {
      ASSERT_EQ(plan.second.shape.rows, 1);
    }
    if (problem.mode == Mode::exact) continue;
    ASSERT_TRUE(std::has_single_bit<std::uint64_t>(plan.first.steps));
    ASSERT_GE(terms_covered(plan.second, accumulator_type(problem.input()), 1), plan.parts);
  }
}

}  // namespace
}  // namespace repro::tests
