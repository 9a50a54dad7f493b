// Planning needs no GPU, only a description of one.
#include "src/core/gemm/plan/plan.hpp"

#include "kernels/gemm/cuda/common/schedule.hpp"
#include "src/core/gemm/plan/cost_model.hpp"
#include "tests/support/gemm_testing.hpp"
#include "tests/support/gpus.hpp"

namespace repro::tests {
namespace {

using core::GemmShape;
using core::Gpu;
using cuda::GemmPlan;
using cuda::Kernel;
using cuda::Layout;

GemmShape shape(std::int64_t m, std::int64_t n, std::int64_t k, std::int64_t split_k = 1) {
  return {.m = m,
          .n = n,
          .k = k,
          .runs = arith::cut_runs(k, arith::leaf_length(k, split_k, 2)),
          .bulk_stores = true};
}

GemmShape random_shape(std::mt19937_64& engine, int size_bits) {
  const auto size = [&] {
    return static_cast<std::int64_t>(1 + engine() % (std::uint64_t{1} << engine() % (size_bits + 1)));
  };
  GemmShape drawn = shape(1, 1, size(), 1);
  drawn.m = size();
  drawn.n = size();
  drawn.family = engine() % 2 == 0 ? Family::half : static_cast<Family>(engine() % 7);
  const bool splits = drawn.family != Family::int8 && engine() % 2 == 0;
  const std::int64_t split_k = splits ? std::int64_t{1} << engine() % 20 : 1;
  drawn.runs = drawn.family == Family::int8
                   ? arith::one_run(drawn.k)
                   : arith::cut_runs(drawn.k, arith::leaf_length(drawn.k, split_k, drawn.input_bytes()));
  if (drawn.family == Family::half || cuda::is_ieee(drawn.family)) {
    drawn.a = static_cast<Layout>(engine() % 5 / 2);
    drawn.b = static_cast<Layout>(engine() % 5 / 2);
  }
  drawn.straddles = {drawn.k % 3 == 0, drawn.k % 2 == 0};
  drawn.reads_c = drawn.k % 5 == 0;
  drawn.bulk_stores = !drawn.reads_c;
  drawn.piece_stores[0] = drawn.reads_c && drawn.n % 2 == 0;
  if (engine() % 4 == 0) drawn.products = 1 + static_cast<std::int64_t>(engine() % 16);
  return drawn;
}

TEST(Gpus, HaveAnArithmeticOnlyWhereOneIsKnown) {
  const auto arithmetic_of = [](int capability) {
    return Gpu{.name = "", .capability = capability}.arithmetic();
  };
  for (const int capability : {80, 86, 87, 89}) EXPECT_EQ(arithmetic_of(capability), Arithmetic::ampere);
  for (const int capability : {90, 100}) EXPECT_EQ(arithmetic_of(capability), Arithmetic::hopper);
  for (const int capability : {70, 75, 103, 110, 120}) EXPECT_EQ(arithmetic_of(capability), std::nullopt);
}

TEST(Plans, UseWgmmaOnlyOnHopperAndWhereTmaCanLoad) {
  GemmShape scattered = shape(64, 64, 64);
  scattered.b = Layout::scattered;
  Gpu blackwell = h200();
  blackwell.capability = 100;
  EXPECT_EQ(core::choose_plan(shape(64, 64, 64), h200(), 0).kernel, Kernel::hopper);
  EXPECT_EQ(core::choose_plan(scattered, h200(), 0).kernel, Kernel::portable);
  EXPECT_EQ(core::choose_plan(shape(1, 1, std::int64_t{1} << 31), h200(), 0).kernel, Kernel::portable);
  EXPECT_EQ(core::choose_plan(shape(64, 64, 64), blackwell, 0).kernel, Kernel::portable);
  EXPECT_EQ(core::choose_plan(shape(64, 64, 64), a10(), 0).kernel, Kernel::portable);
}

void expect_runnable(const GemmShape& drawn, const Gpu& gpu, const GemmPlan& plan) {
  ASSERT_GT(plan.blocks, 0);
  ASSERT_EQ(plan.blocks % plan.cluster_size(), 0);
  ASSERT_EQ(plan.parts, arith::ceil_div(drawn.runs.count, plan.runs_per_part));
  const bool hopper = plan.kernel == Kernel::hopper;
  const int in_registers = hopper ? cuda::kHopperTiles[plan.tile].register_levels
                                  : cuda::kPortableTiles[plan.tile].register_levels;
  ASSERT_GE(in_registers + plan.staged_levels + plan.spilled_levels, arith::tree_levels(plan.runs_per_part));
  if (hopper) {
    ASSERT_LE(cuda::hopper_shared_bytes(plan), gpu.shared_bytes_per_sm - 1024);
  } else {
    ASSERT_LE(arith::ceil_div(plan.blocks, gpu.sms) * cuda::kPortableTiles[plan.tile].shared_bytes(),
              gpu.shared_bytes_per_sm);
  }
}

TEST(Plans, ExistAndFitTheGpuForAnyShape) {
  std::mt19937_64 engine(1);
  for (int trial = 0; trial < 600; ++trial) {
    const GemmShape drawn = random_shape(engine, 18);
    for (const Gpu& gpu : {h200(), hopper_slice(), a10(), t4()}) {
      if (drawn.family == Family::fp8 && !gpu.has_wgmma()) continue;
      if (traits(drawn.family).is_replay && gpu.is_turing()) continue;
      int count = 0;
      core::for_each_candidate(drawn, gpu, core::kernel_for(drawn, gpu), [&](const GemmPlan& plan) {
        ++count;
        expect_runnable(drawn, gpu, plan);
      });
      ASSERT_GT(count, 0) << trial;
    }
  }
}

TEST(Plans, FitAnyScratchFromTheMinimum) {
  std::mt19937_64 engine(2);
  for (int trial = 0; trial < 400; ++trial) {
    const GemmShape drawn = random_shape(engine, 18);
    for (const Gpu& gpu : {h200(), a10()}) {
      if (drawn.family == Family::fp8 && !gpu.has_wgmma()) continue;
      const auto bytes_given = [&](std::size_t available) {
        return core::choose_plan(drawn, gpu, available).scratch_bytes(drawn.outputs());
      };
      const std::size_t least = bytes_given(0);
      const std::size_t preferred = bytes_given(SIZE_MAX);
      ASSERT_LE(least, std::min(preferred, core::usable_scratch_bytes(core::kDefaultScratchBytes))) << trial;
      ASSERT_TRUE(drawn.runs.count > 1 || preferred == 0) << trial;
      for (const std::size_t bytes : {least, (least + preferred) / 2})
        ASSERT_LE(bytes_given(bytes), bytes) << trial;
    }
  }
}

TEST(Plans, NeedNoMoreScratchInTheIeeeArithmeticThanThePortableKernel) {
  Gpu portable = h200();
  portable.forgoes_wgmma = true;
  for (const Family family : {Family::f32, Family::f64}) {
    for (const int split_k : {1, 64, 1024}) {
      GemmShape narrow = shape(8, 32, 8192);
      narrow.family = family;
      narrow.runs = arith::cut_runs(narrow.k, arith::leaf_length(narrow.k, split_k, narrow.input_bytes()));
      const auto least_on = [&](const Gpu& gpu) {
        return core::choose_plan(narrow, gpu, 0).scratch_bytes(narrow.outputs());
      };
      EXPECT_LE(least_on(h200()), least_on(portable)) << split_k;
    }
  }
}

TEST(Plans, LoseNothingByTheSearchsShortcuts) {
  std::mt19937_64 engine(3);
  for (int trial = 0; trial < 600; ++trial) {
    const GemmShape drawn = random_shape(engine, 16);
    const Gpu gpu = h200();
    // There the planner may trade time for energy.
    if (std::min(drawn.m, drawn.n) <= 32 &&
        std::max(drawn.m, drawn.n) * drawn.k * drawn.input_bytes() > 100'000'000)
      continue;
    double least_ns = INFINITY;
    core::for_each_candidate(drawn, gpu, core::kernel_for(drawn, gpu), [&](const GemmPlan& plan) {
      least_ns = std::min(least_ns, core::estimated_ns(drawn, gpu, plan));
    });
    ASSERT_EQ(core::estimated_ns(drawn, gpu, core::choose_plan(drawn, gpu, SIZE_MAX)), least_ns) << trial;
  }
}

TEST(Plans, SuitPlainCases) {
  const GemmPlan prefill = core::choose_plan(shape(8192, 8192, 8192), h200(), 0);
  EXPECT_GE(prefill.rows * prefill.width, 128 * 256) << core::describe(prefill);
  const GemmPlan decode = core::choose_plan(shape(1, 8192, 8192), h200(), 0);
  EXPECT_GE(decode.blocks, 64) << core::describe(decode);
  const GemmPlan deep = core::choose_plan(shape(1, 64, 1 << 20, 32), h200(), core::kDefaultScratchBytes);
  EXPECT_GE(deep.parts, 16) << core::describe(deep);
}

TEST(Plans, FillTheGpuWithTheRunsOfATallThinProduct) {
  for (const Family family : {Family::half, Family::f32, Family::f64}) {
    for (const std::int64_t products : {1, 3}) {
      GemmShape gram = shape(8, 8, 20'000'000);
      gram.family = family;
      gram.products = products;
      const GemmPlan plan = core::choose_plan(gram, h200(), core::kDefaultScratchBytes);
      EXPECT_GT(2 * plan.blocks, h200().sms) << core::describe(plan);
    }
  }
}

TEST(Plans, StreamLongWeightsInWholeTilesWhereThoseKeepDramBusy) {
  for (const std::int64_t batch : {1, 9, 17, 32}) {
    for (int layouts = 0; layouts < 4; ++layouts) {
      GemmShape layer = shape(batch, 4200, 11008);
      layer.a = static_cast<Layout>(layouts % 2);
      layer.b = static_cast<Layout>(layouts / 2);
      for (const GemmShape& turned : {layer, layer.swapped()}) {
        const GemmPlan plan = core::choose_plan(turned, h100(), 0);
        EXPECT_LE(plan.blocks, 68) << core::describe(plan);
      }
    }
  }
  for (const std::int64_t batch : {1, 9, 16}) {
    EXPECT_EQ(core::choose_plan(shape(batch, 4200, 28672), h200(), 0).blocks, 66) << batch;
    const GemmPlan down_projection = core::choose_plan(shape(batch, 4096, 14336), h200(), 0);
    EXPECT_EQ(down_projection.blocks, 64) << core::describe(down_projection);
  }
  // Faster memory leaves SMs less room for the batch, and a short stream would notice the slower start.
  EXPECT_GT(core::choose_plan(shape(32, 4200, 28672), h200(), 0).blocks, 100);
  EXPECT_GT(core::choose_plan(shape(1, 4200, 8192), h100(), 0).blocks, 100);
}

GemmShape adding_to_output(GemmShape layer) {
  layer.bulk_stores = false;
  layer.reads_c = layer.piece_stores[0] = true;
  return layer;
}

TEST(Plans, AddToALargeOutputInPiecesOfLinesThatNoTilesShare) {
  for (const std::int64_t batch : {640, 1500, 5000}) {
    for (const std::int64_t n : {14336, 22016}) {
      const GemmPlan plan = core::choose_plan(adding_to_output(shape(batch, n, 3072)), h200(), 0);
      EXPECT_TRUE(!plan.swap && cuda::tile_takes_piece_stores(plan) && plan.width % 64 == 0)
          << batch << " x " << n << ": " << core::describe(plan);
    }
  }
}

// Swapped, these take 2.4 and 1.6 times as long on an H200.
TEST(Plans, AddInPiecesWhereEveryTileSharesLines) {
  for (const GemmShape& layer : {shape(7670, 10824, 168), shape(1484, 18376, 1720)}) {
    const GemmPlan plan = core::choose_plan(adding_to_output(layer), h200(), 0);
    EXPECT_TRUE(!plan.swap && cuda::tile_takes_piece_stores(plan)) << core::describe(plan);
  }
}

// Swapped, this takes 1.4 times as long on an H100.
TEST(Plans, DoNotSwapToReadALargeOutputAcrossItsRows) {
  GemmShape layer = adding_to_output(shape(1572, 7648, 2096));
  layer.straddles = {true, true};
  EXPECT_FALSE(core::choose_plan(layer, h100(), 0).swap);
  EXPECT_TRUE(core::choose_plan(layer.swapped(), h100(), 0).swap);
}

TEST(Plans, AreRefusedWhereTilesCannotBeCounted) {
  EXPECT_THAT([] { core::choose_plan(shape(1 << 27, 1 << 27, 16), h200(), 0); },
              fails_with(Status::unsupported, "2^31 tiles"));
}

TEST(PlanCache, ReturnsWhatWouldBeChosen) {
  const auto cache = std::make_unique<core::PlanCache>();
  // More shapes than it holds, and then the first ones again.
  for (int call = 0; call < 2000; ++call) {
    const GemmShape drawn = shape(1 + call % 1500 * 7, 4096, 4096, call % 2 == 0 ? 1 : 8);
    ASSERT_EQ(cache->find_or_choose(drawn, a10(), 1 << 20), core::choose_plan(drawn, a10(), 1 << 20)) << call;
  }
}

// Counts how often each part of each output is covered, by blocks that take the work in turns.
std::vector<int> coverage(const GemmProblem& problem, const GemmPlan& plan, std::uint32_t blocks) {
  const cuda::Schedule<std::int64_t> schedule(problem, plan);
  const Output& out = problem.out;
  std::vector<int> counts(problem.products * plan.parts * out.rows * out.cols);
  for (std::uint32_t block = 0; block < blocks; ++block) {
    cuda::GroupCursor cursor;
    cuda::Work<std::int64_t> work{};
    for (std::uint32_t index = block; schedule.find(index, problem.groups, cursor, work); index += blocks) {
      EXPECT_TRUE(work.row < work.row_end && work.col < work.col_end);
      for (auto row = work.row; row < std::min(work.row + plan.rows * plan.cluster_down, work.row_end);
           ++row) {
        for (auto col = work.col; col < std::min(work.col + plan.width, work.col_end); ++col) {
          ++counts.at(((work.product * plan.parts + work.part) * out.rows + row) * out.cols + col);
        }
      }
    }
  }
  return counts;
}

TEST(Schedule, GivesEachTileAndPartOnce) {
  for (const int down : {1, 7, 8, 9, 30}) {
    for (const int across : {1, 2, 13}) {
      for (const auto& [parts, products] : {std::pair{1, 1}, {3, 1}, {1, 5}, {3, 2}}) {
        GemmProblem problem;
        problem.out.rows = down * 4 - 1;
        problem.out.cols = across * 3;
        problem.products = products;
        EXPECT_THAT(coverage(problem, {.rows = 2, .width = 3, .parts = parts, .cluster_down = 2}, 7),
                    ::testing::Each(1));
      }
    }
  }
}

TEST(Schedule, GivesEachRowToItsGroupWhateverTheEndsHold) {
  const std::array ends{0, 5, 5, 2, 6, 45, -3, 46, 1000, 50};
  const std::array kept_in_order{0, 0, 5, 5, 5, 6, 45, 45, 46, 60, 60};
  GemmProblem problem;
  problem.out.rows = 60;
  problem.out.cols = 7;
  problem.products = ends.size();
  problem.groups = {ends.data(), 1, true};
  for (const bool swap : {false, true}) {
    for (const std::uint32_t blocks : {1, 3, 200}) {
      const std::vector<int> counts =
          coverage(swap ? problem.swapped() : problem, {.rows = 2, .width = 3}, blocks);
      for (int i = 0; i < std::ssize(counts); ++i) {
        const int group = i / (60 * 7);
        const int row = swap ? i % 60 : i / 7 % 60;
        ASSERT_EQ(counts[i], kept_in_order[group] <= row && row < kept_in_order[group + 1] ? 1 : 0) << i;
      }
    }
  }
}

TEST(Divisor, IsExactBelowTwoToThe31) {
  std::mt19937 engine(1);
  constexpr std::uint32_t kLargest = (1U << 31) - 1;
  for (int trial = 0; trial < 100000; ++trial) {
    const std::uint32_t value = std::max<std::uint32_t>((engine() & kLargest) >> trial % 31, 1);
    const std::uint32_t multiple = kLargest / value * value;
    for (const std::uint32_t number : {0U, value - 1, value, multiple - 1, multiple, kLargest}) {
      ASSERT_EQ(cuda::Divisor(value).quotient(number), number / value) << number << " / " << value;
    }
  }
}

}  // namespace
}  // namespace repro::tests
