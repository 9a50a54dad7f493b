// The windows that a GPU packs its operands in, run on the CPU.
#include "src/core/gemm/plan/packing.hpp"

#include <cstring>

#include "kernels/cpu/target.hpp"
#include "kernels/gemm/cpu/ordered_gemm.hpp"
#include "src/core/gemm/call.hpp"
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
    const Sample sample(random_spec(seed, seed % 4 == 0 ? 300 : 40));
    PlacedSample placed(sample, Device::cpu);
    const core::GemmCall call = placed.with_arguments([&](const auto&... views) {
      return core::GemmCall({views...}, placed.options(), Arithmetic::hopper);
    });
    const GemmProblem& problem = call.problem();
    const core::Packing packing(problem, problem.family == Family::half && seed % 3 != 0,
                                problem.family == Family::half && seed % 5 < 3);
    if (packing.operands() == 0 || problem.k == 0) continue;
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
            ASSERT_EQ(core::Packing(packed).operands(), 0);
            cpu::ordered_gemm(packed, cpu::supported_targets().front(), pool);
          });
      ASSERT_TRUE(same_bits(placed.read_c(), expected)) << bytes << " bytes for " << describe(sample.spec);
      ASSERT_TRUE(windows == 1 || bytes < best);
      cut_calls += windows > 1 ? 1 : 0;
    }
  }
  EXPECT_GT(cut_calls, 50);
}

TEST(Packing, CopiesSharedRowsOnceAndKeepsGroupsInOrder) {
  Sample sample({.m = 600,
                 .n = 20,
                 .k = 40,
                 .input = DType::i8,
                 .a = Storage::columns,
                 .b = Storage::rows,
                 .form = Form::grouped,
                 .products = 3});
  const std::array ends{400, 20, 450};
  for (int group = 0; group < 3; ++group) sample.group_ends.set_bits(0, group, ends.at(group));
  const PlacedSample placed(sample, Device::cpu);
  const core::GemmCall call({placed.a(), placed.b_batch(), placed.c(), *placed.group_ends()}, {},
                            Arithmetic::hopper);
  const core::Packing packing(call.problem());
  std::vector<Float8E4M3> scratch(packing.least_scratch_beside(0));
  std::int64_t rows_of_a = 0;
  std::array<std::int64_t, 3> group_rows{};
  packing.for_each_window(
      {scratch.data(), scratch.size()}, 0,
      [&](const core::Packing::Copy& copy) {
        rows_of_a += copy.target.data == scratch.data() ? copy.rows : 0;
      },
      [&](const GemmProblem& part) {
        const std::int64_t begin = part.groups.first_begin(part.out.rows);
        group_rows.at(part.groups.first_group) += part.groups.end_of(0, begin, part.out.rows) - begin;
      });
  EXPECT_EQ(rows_of_a, 600);
  EXPECT_THAT(group_rows, ::testing::ElementsAre(400, 0, 50));
}

TEST(GroupedCalls, HaveTheSameShapeWithNullPointers) {
  const Sample sample({.m = 8, .n = 20, .k = 40, .form = Form::grouped, .products = 3});
  const PlacedSample placed(sample, Device::cpu);
  const auto shape_with = [&](const ConstVectorView& ends) {
    return core::shape_of(
        core::GemmCall({placed.a(), placed.b_batch(), placed.c(), ends}, {}, Arithmetic::hopper).problem());
  };
  EXPECT_TRUE(shape_with({nullptr, DType::i32, 3}) == shape_with(*placed.group_ends()));
}

TEST(BatchedCalls, ReadNoPointersWhenAlphaIsZeroAndTakeColumnRangesOfOneBuffer) {
  const Context cpu = Context::cpu({.threads = 1});
  std::vector<float> memory(128, 1);
  const MatrixBatch left = strided_batch(row_major(memory.data(), 4, 4, 8), 2, 64);
  const MatrixBatch right = strided_batch(row_major(memory.data() + 4, 4, 4, 8), 2, 64);
  gemm(cpu, left, left, right);
  EXPECT_EQ(std::ranges::count(memory, 4.0F), 32);
  const void* const* none = nullptr;
  const ConstMatrixBatch unreadable{2, left.first, 0, std::bit_cast<decltype(none)>(std::uintptr_t{8})};
  gemm(cpu, unreadable, unreadable, right, {.alpha = 0});
  EXPECT_EQ(std::ranges::count(memory, 0.0F), 32);
}

}  // namespace
}  // namespace repro::tests
