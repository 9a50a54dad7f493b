// Every plan for rows is one that its kernel can run. This needs no GPU.
#include "src/core/rows/plan.hpp"
#include "tests/rows/rows_testing.hpp"

namespace repro::tests {
namespace {

RowsProblem random_rows_problem(std::mt19937_64& random) {
  const auto size = [&](int bits) {
    return static_cast<std::int64_t>(1 + random() % (2U << random() % bits));
  };
  alignas(16) static constexpr std::array<std::byte, 32> kMemory{};
  RowsProblem problem;
  problem.operation = static_cast<RowOperation>(random() % (static_cast<int>(RowOperation::activate) + 1));
  problem.rows = problem.matrix_rows = size(20);
  problem.length = size(20) << random() % 4;
  const DType dtype = kFloatTypes.at(random() % 4);
  problem.works_in_f64 = dtype == DType::f64;
  problem.x = {kMemory.data() + (random() % 4 == 0 ? size_of(dtype) : 0), dtype, 0, problem.length, 1};
  if (random() % 4 == 0) problem.x = {kMemory.data(), dtype, 0, 1, problem.rows};
  return problem;
}

TEST(RowsPlans, FitTheirKernelsOnEveryGpu) {
  std::mt19937_64 random(3);
  std::set<int> tiles;
  for (const auto& [gpu, cluster] : {std::pair{core::Gpu{"A100", 80, 108}, 1},
                                     {core::Gpu{"H100", 90, 132, 0, 0, {132, 66, 32, 15}}, 8},
                                     {core::Gpu{"a slice", 90, 6, 0, 0, {6, 3, 1, 0}}, 4},
                                     {core::Gpu{"B200", 100, 148}, 8}}) {
    for (int trial = 0; trial < 5000; ++trial) {
      const RowsProblem problem = random_rows_problem(random);
      const cuda::RowsPlan plan = core::plan_rows(problem, gpu);
      SCOPED_TRACE(::testing::Message() << gpu.name << ", trial " << trial);
      tiles.insert(static_cast<int>(std::ranges::find(cuda::kRowTiles, plan.tile) - cuda::kRowTiles.begin()));
      ASSERT_TRUE(has_kernel(problem.operation, plan.tile));
      ASSERT_EQ(plan.tile == cuda::kF64Tile, problem.works_in_f64);
      ASSERT_TRUE(plan.lanes <= 32 && std::has_single_bit<unsigned>(plan.lanes));
      ASSERT_LE(plan.warps, cuda::kMaxTeamWarps);
      if (!plan.tile.general) {
        const int chunk_bytes = plan.tile.width * size_of(problem.x.dtype);
        ASSERT_TRUE(problem.x.col_stride == 1 && problem.length % plan.tile.width == 0 && chunk_bytes <= 16);
        ASSERT_EQ(reinterpret_cast<std::uintptr_t>(problem.x.data) % chunk_bytes, 0);
      }
      const bool joins = problem.operation != RowOperation::activate;
      if (plan.span() < problem.length) {
        ASSERT_TRUE(joins && plan.tile.general && std::has_single_bit<std::uint64_t>(plan.span()));
      }
      if (!joins) continue;
      ASSERT_LE(plan.blocks, cluster);
      ASSERT_LE(plan.warps * plan.blocks, cuda::kWarpsPerLane * plan.lanes);
    }
  }
  EXPECT_EQ(tiles.size(), cuda::kRowTiles.size());
}

}  // namespace
}  // namespace repro::tests
