// When an ordered GEMM packs operands that it could read where they lie.
#include "src/core/gemm/plan/ordered_plan.hpp"

#include "src/core/gemm/call.hpp"
#include "tests/support/gemm_testing.hpp"
#include "tests/support/gpus.hpp"

namespace repro::tests {
namespace {

// A dense linear layer in bf16. It has no memory, which counts as aligned.
GemmProblem linear_layer(std::int64_t m, std::int64_t n, std::int64_t k, std::int64_t split_k = 1) {
  BFloat16* const none = nullptr;
  return core::GemmCall({row_major(none, m, k), row_major(none, n, k).transposed(), row_major(none, m, n)},
                        {.split_k = split_k}, Arithmetic::hopper)
      .problem();
}

TEST(OrderedPlans, PackMisalignedHalvesOnlyOnHopperAndWithScratch) {
  const GemmProblem odd = linear_layer(4096, 4096, 4097);
  const core::OrderedPlan plan = core::plan_ordered_gemm(odd, h200(), core::kDefaultScratchBytes);
  EXPECT_EQ(plan.packing.operands(), 2);
  EXPECT_EQ(plan.tiles.kernel, cuda::Kernel::hopper);
  EXPECT_EQ(core::plan_ordered_gemm(odd, h200(), 0).tiles.kernel, cuda::Kernel::portable);
  EXPECT_EQ(core::plan_ordered_gemm(odd, a10(), core::kDefaultScratchBytes).packing.operands(), 0);
  EXPECT_EQ(core::scratch_size(odd, h200()).minimum_bytes, 0U);
  EXPECT_GE(core::scratch_size(odd, h200()).preferred_bytes, 2U * 4096 * 4097 * 2);
}

TEST(OrderedPlans, PackNothingThatIsAlignedShortOrReadOnce) {
  for (const GemmProblem& problem :
       {linear_layer(4096, 4096, 4096), linear_layer(8, 8, 7), linear_layer(8, 4096, 4104)}) {
    EXPECT_EQ(core::scratch_size(problem, h200()).preferred_bytes, 0U) << problem.k;
  }
}

TEST(OrderedPlans, FitEveryWindowIntoAnyScratchFromTheMinimum) {
  std::mt19937_64 engine(1);
  const auto size = [&] { return static_cast<std::int64_t>(1 + engine() % (64 << engine() % 8)); };
  int cut = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const std::array sizes{size(), size(), size()};
    const GemmProblem problem = linear_layer(sizes[0], sizes[1], sizes[2], 1 << engine() % 7);
    const ScratchSize wanted = core::scratch_size(problem, h200());
    const std::size_t bytes = core::usable_scratch_bytes(
        wanted.minimum_bytes + (wanted.preferred_bytes - wanted.minimum_bytes) / (1 + trial % 4));
    const core::OrderedPlan plan = core::plan_ordered_gemm(problem, h200(), bytes);
    ASSERT_LE(plan.least_scratch(), bytes) << trial;
    const Window window = plan.packing.window_size(bytes, plan.tile_bytes);
    ASSERT_LE(plan.tiles.scratch_bytes(window.rows * window.cols), plan.tile_bytes) << trial;
    ASSERT_LE(plan.tile_bytes + plan.packing.bytes_for(1, window.rows, window.cols), bytes) << trial;
    cut += window.rows < sizes[0] || window.cols < sizes[1] ? 1 : 0;
  }
  EXPECT_GT(cut, 20);
}

}  // namespace
}  // namespace repro::tests
