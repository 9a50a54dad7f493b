// How an exact GEMM is laid out on a GPU. It needs none.
#include "src/core/gemm/plan/exact_plan.hpp"

#include <gtest/gtest.h>

#include <random>

namespace repro::tests {
namespace {

GemmProblem exact_problem(DType dtype, std::int64_t m, std::int64_t n, std::int64_t k,
                          std::int64_t products = 1) {
  GemmProblem problem;
  problem.a.dtype = problem.b.dtype = problem.out.c.dtype = dtype;
  problem.out.rows = m;
  problem.out.cols = n;
  problem.k = k;
  problem.products = products;
  problem.a.batch.stride_bytes = problem.b.batch.stride_bytes = products > 1 ? 16 : 0;
  return problem;
}

using Kind = core::ExactWay::Kind;

core::ExactPlan exact_plan(const GemmProblem& problem, std::size_t bytes = SIZE_MAX,
                           std::optional<core::ExactWay> way = std::nullopt, int capability = 90) {
  return core::plan_exact_gemm(problem, {.name = "", .capability = capability, .sms = 132}, bytes, way);
}

TEST(ExactPlans, TakeMoreModuliForMoreBits) {
  const auto moduli = [](DType dtype) {
    return exact_plan(exact_problem(dtype, 4096, 4096, 4096)).way.moduli;
  };
  EXPECT_EQ(moduli(DType::bf16), 8);
  EXPECT_EQ(moduli(DType::f32), 12);
  EXPECT_EQ(moduli(DType::f64), 20);
}

// Each band of rows converts all of b again.
TEST(ExactPlans, TakeTheTallerOfTwoWindowsThatFit) {
  const Window window = exact_plan(exact_problem(DType::f64, 8192, 8192, 8192)).window;
  EXPECT_EQ(std::pair(window.rows, window.cols), (std::pair<std::int64_t, std::int64_t>(4096, 1024)));
}

TEST(ExactPlans, GoStraightToTheRowsWhenTinyOrWithoutScratch) {
  EXPECT_EQ(exact_plan(exact_problem(DType::f32, 30, 30, 30)).way.kind, Kind::rows);
  EXPECT_EQ(exact_plan(exact_problem(DType::f64, 2, 65536, 8192)).way.kind, Kind::rows);
  EXPECT_EQ(exact_plan(exact_problem(DType::f32, 4096, 4096, 4096), 100).offsets.end, 0);
}

TEST(ExactPlans, TakeTheF64CoresOfHopperWhenSmallOrThin) {
  for (const GemmProblem& problem :
       {exact_problem(DType::f32, 256, 256, 256), exact_problem(DType::bf16, 32, 4096, 4096)}) {
    EXPECT_EQ(exact_plan(problem).way.kind, Kind::f64_cores);
    EXPECT_NE(exact_plan(problem, SIZE_MAX, {{Kind::f64_cores}}, 86).way.kind, Kind::f64_cores);
  }
  EXPECT_EQ(exact_plan(exact_problem(DType::f64, 32, 4096, 4096)).way.kind, Kind::residues);
}

TEST(ExactPlans, FitAnyScratchAndCoverKInChunksThatCannotOverflow) {
  std::mt19937_64 engine(1);
  const auto size = [&](int bits) {
    return static_cast<std::int64_t>(1 + engine() % (std::uint64_t{1} << engine() % bits));
  };
  int with_residues = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const GemmProblem problem =
        exact_problem(static_cast<DType>(trial % 4), size(22), size(22), size(24), size(10));
    const std::int64_t bytes = size(36);
    const core::ExactPlan plan = exact_plan(
        problem, bytes, trial % 2 == 0 ? std::optional(core::ExactWay{Kind::residues, 9}) : std::nullopt);
    ASSERT_LE(plan.offsets.end, std::min<std::int64_t>(bytes, core::kMostExactScratchBytes)) << trial;
    if (plan.way.kind != Kind::residues) continue;
    ++with_residues;
    ASSERT_GE(std::int64_t{plan.chunks} * plan.depth, problem.k);
    ASSERT_LE(std::int64_t{plan.depth} * 128 * 128, INT32_MAX);
  }
  EXPECT_GT(with_residues, 500);
}

}  // namespace
}  // namespace repro::tests
