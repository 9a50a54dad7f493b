// The windows that a GPU packs its operands in, run on the CPU.
#include "src/core/packing.hpp"

#include <cstring>

#include "kernels/cpu/ordered_gemm.hpp"
#include "kernels/cpu/targets.hpp"
#include "src/core/gemm_call.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

void copy_on_host(const core::Packing::Copy& copy, std::int64_t k, std::span<const std::byte> room) {
  const int bytes = size_of(copy.source.dtype);
  for (std::int64_t line = 0; line < copy.matrices * copy.rows; ++line) {
    const auto start_in = [&](const Operand& operand) {
      return static_cast<const std::byte*>(operand.at(line / copy.rows).data) +
             line % copy.rows * operand.row_stride * bytes;
    };
    auto* target = const_cast<std::byte*>(start_in(copy.target));
    ASSERT_TRUE(room.data() <= target &&
                target + copy.target.row_stride * bytes <= room.data() + room.size());
    for (std::int64_t i = 0; i < k; ++i) {
      std::memcpy(target + i * bytes, start_in(copy.source) + i * copy.source.k_stride * bytes, bytes);
    }
  }
}

TEST(Packing, GivesTheSameBitsInAnyScratchFromTheLeast) {
  constexpr std::size_t kPlanBytes = 300;
  cpu::ThreadPool pool(1);
  int cut_calls = 0;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    const Sample sample(random_spec(seed, 40));
    PlacedSample placed(sample, Device::cpu);
    const core::GemmCall call = placed.with_arguments([&](const auto&... views) {
      return core::GemmCall({views...}, placed.options(), Arithmetic::hopper);
    });
    const GemmProblem& problem = call.problem();
    const core::Packing packing(problem);
    if (!packing.is_needed() || problem.k == 0) continue;
    const HostMatrix expected = cpu_result(sample, Arithmetic::hopper);
    const std::size_t least = packing.least_scratch_beside(kPlanBytes);
    const std::size_t best = packing.best_scratch_beside(kPlanBytes);
    EXPECT_GE(packing.share_for_plan(best), kPlanBytes);
    for (const std::size_t bytes : {least, least + (best - least) / (2 + seed % 5), best}) {
      std::vector<Float8E4M3> scratch(bytes, {0xFF});
      int windows = 0;
      placed.reset_c();
      packing.for_each_window(
          {scratch.data(), bytes}, kPlanBytes,
          [&](const core::Packing::Copy& copy) {
            copy_on_host(copy, problem.k, std::as_bytes(std::span(scratch)).subspan(kPlanBytes));
          },
          [&](const GemmProblem& packed) {
            ++windows;
            ASSERT_FALSE(core::Packing(packed).is_needed());
            cpu::ordered_gemm(packed, *cpu::supported_targets().front(), pool);
          });
      ASSERT_TRUE(same_bits(placed.read_c(), expected)) << bytes << " bytes for " << describe(sample.spec);
      ASSERT_TRUE(windows == 1 || bytes < best);
      cut_calls += windows > 1 ? 1 : 0;
    }
  }
  EXPECT_GT(cut_calls, 50);
}

}  // namespace
}  // namespace repro::tests
