// Every plan of both GPU kernels gives the CPU's bits.
#include <set>

#include "src/core/backend.hpp"
#include "src/core/gemm/call.hpp"
#include "src/core/gemm/plan/packing.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

using cuda::GemmPlan;
using cuda::Kernel;

class GpuPlans : public OnGpu<GemmTest> {
 protected:
  // Runs about `most` of the candidates, evenly spread, on a GPU that seems to have `sms` (if not zero).
  void expect_cpus_bits(const SampleSpec& given, std::size_t most, int sms = 0) {
    if (!offers(given)) GTEST_SKIP() << "this GPU does not offer " << describe(given);
    const SampleSpec spec = pinned(given, arithmetic());
    const Sample sample(spec);
    const HostMatrix expected = cpu_result(sample, arithmetic());
    PlacedSample placed(sample, Device::cuda);
    core::Backend& backend = core::Backend::of(context());
    core::Gpu gpu = *backend.gpu();
    if (sms != 0) {
      gpu.sms = sms;
      gpu.resident_clusters = {sms, sms / 2, sms / 4, sms / 8};
    }
    const core::GemmShape shape = placed.with_arguments([&](const auto&... views) {
      return core::Packing(core::GemmCall({views...}, placed.options(), arithmetic()).problem()).shape();
    });
    for (const Kernel kernel : {Kernel::hopper, Kernel::portable}) {
      if (kernel == Kernel::hopper ? core::kernel_for(shape, gpu) != kernel : shape.family == Family::fp8)
        continue;
      std::vector<GemmPlan> plans;
      core::for_each_candidate(shape, gpu, kernel, [&](const GemmPlan& plan) { plans.push_back(plan); });
      ASSERT_FALSE(plans.empty()) << describe(spec);
      std::shuffle(plans.begin(), plans.end(), engine_);
      plans.resize(std::min(plans.size(), most));
      int failures = 0;
      for (const GemmPlan& plan : plans) {
        if (plan.scratch_bytes(shape.outputs()) >= kScratchBytes) continue;
        if (tiles_run && !tiles_run->emplace(kernel, plan.tile).second) continue;
        backend.tuning.plan = plan;
        const bool bulk = (plan.swap ? shape.swapped() : shape).bulk_stores &&
                          cuda::tile_takes_bulk_stores(plan, shape.output_bytes);
        bulk_plans += bulk ? 1 : 0;
        bulk_plans_with_staged_tree += bulk ? plan.staged_levels : 0;
        piece_plans += shape.piece_stores[plan.swap ? 1 : 0] && cuda::tile_takes_piece_stores(plan) ? 1 : 0;
        const ::testing::AssertionResult same = same_bits(placed.run(context()), expected);
        EXPECT_TRUE(same) << describe(spec) << "; " << core::describe(plan);
        if (!same && ++failures == 3) break;
      }
    }
  }

  static constexpr std::size_t kAll = 1 << 20;
  std::optional<std::set<std::pair<Kernel, int>>> tiles_run;  // if set, each runs once
  int bulk_plans = 0;
  int bulk_plans_with_staged_tree = 0;
  int piece_plans = 0;

 private:
  static constexpr std::size_t kScratchBytes = 60 << 20;
  std::mt19937_64 engine_{1};
};

TEST_F(GpuPlans, AgreeInEveryAlignedLayout) {
  for (const DType input : kInputTypes) {
    for (const Storage a : {Storage::rows, Storage::columns}) {
      for (const Storage b : {Storage::rows, Storage::columns}) {
        expect_cpus_bits({.m = 270, .n = 290, .k = 1100, .input = input, .a = a, .b = b}, kAll);
      }
    }
  }
}

TEST_F(GpuPlans, AgreeInEveryWayOfStoring) {
  for (const DType input : kInputTypes) {
    for (const Storage c : {Storage::rows, Storage::columns, Storage::misaligned_rows}) {
      expect_cpus_bits(
          {.m = 271, .n = 293, .k = 64, .input = input, .output = input, .values = Values::special, .c = c},
          500, 8);
      expect_cpus_bits(
          {271, 293, 128, input, input, Values::normal, 1, 0.7, 0, input, Storage::rows, Storage::columns, c},
          500, 8);
    }
    expect_cpus_bits({271, 293, 24, input, input, Values::sparse, 1, -1}, 300);
    expect_cpus_bits({271, 293, 200, input, input, Values::normal, 1, 2, -1, DType::f32}, 300);
  }
}

// The path of a plain layer. On a few SMs, one tile's stores overlap the next tile's tree.
TEST_F(GpuPlans, AgreeWhereTheCopyEngineStores) {
  for (const DType input : kInputTypes) {
    for (const Storage c : {Storage::rows, Storage::columns}) {
      for (const int split_k : {1, 8, 32}) {
        expect_cpus_bits(
            {.m = 280, .n = 296, .k = 600, .input = input, .output = input, .split_k = split_k, .c = c}, 400,
            4);
      }
      expect_cpus_bits(
          {.m = 280, .n = 296, .k = 40, .input = input, .output = input, .values = Values::special, .c = c},
          400, 8);
    }
    for (const DType bias : {input, DType::f32}) {
      expect_cpus_bits({.m = 271,
                        .n = 296,
                        .k = 128,
                        .input = input,
                        .output = input,
                        .alpha = 0.7,
                        .bias = bias,
                        .b = Storage::rows},
                       400, 8);
    }
    expect_cpus_bits(
        {.m = 50, .n = 104, .k = 24, .input = input, .output = input, .values = Values::sparse, .alpha = -1},
        kAll);
  }
  if (!core::Backend::of(context()).gpu()->has_wgmma()) return;
  EXPECT_GT(bulk_plans, 1000);
  EXPECT_GT(bulk_plans_with_staged_tree, 100);
}

// Wide tiles have a second kernel for these.
TEST_F(GpuPlans, AgreeForPlainLayers) {
  for (const DType input : {DType::bf16, DType::e4m3}) {
    for (const Form form : {Form::dense, Form::strided}) {
      SampleSpec spec{.m = 398, .n = 424, .k = 656, .input = input, .output = DType::bf16, .form = form};
      spec.products = form == Form::dense ? 1 : 2;
      if (input == DType::e4m3) spec.scale_a = Scaling::block_1x128, spec.scale_b = Scaling::block_128x128;
      expect_cpus_bits(spec, kAll, 4);
      spec.values = Values::special;
      expect_cpus_bits(spec, 100);
    }
  }
}

// The path of a residual. Tiles at the edges overlap, and each element must be added to once.
TEST_F(GpuPlans, AgreeWhereTheyAddToAlignedRows) {
  std::uint64_t seed = 0;
  for (const Pairing& pairing : pairings()) {
    for (const DType output : pairing.outputs()) {
      if (output == DType::i32) continue;
      for (const Form form : {Form::dense, Form::dense, Form::strided, Form::grouped}) {
        SampleSpec spec = pairing.in({.m = 280, .n = 296, .k = 300, .seed = ++seed, .form = form});
        spec.output = output;
        spec.products = form == Form::dense ? 1 : 3;
        spec.alpha = seed % 3 == 0 ? 1 : 0.7;
        spec.beta = seed % 5 == 0 ? 1 : -1.3;
        if (seed % 4 == 1) spec.c = Storage::columns;
        if (seed % 6 == 0) spec.values = Values::special;
        if (seed % 11 < 3 && pairing.a != DType::i8) spec.split_k = 4;
        if (seed % 3 == 1) spec.b = Storage::rows;
        expect_cpus_bits(spec, 80, seed % 3 == 2 ? 0 : 4);
      }
    }
  }
  if (!core::Backend::of(context()).gpu()->has_wgmma()) return;
  EXPECT_GT(piece_plans, 1000);
}

TEST_F(GpuPlans, AgreeWithEverySplit) {
  for (const int split_k : {2, 8, 64, 256}) {
    for (const int k : {1234, 4096}) {
      expect_cpus_bits({.m = 20, .n = 70, .k = k, .values = Values::spread, .split_k = split_k, .beta = 1},
                       400);
      expect_cpus_bits({.m = 270, .n = 290, .k = k, .split_k = split_k, .b = Storage::rows}, 200, 8);
    }
  }
}

TEST_F(GpuPlans, AgreeForEveryPairOfTypes) {
  for (const Pairing& pairing : pairings()) {
    for (const Storage storage : {Storage::rows, Storage::columns, Storage::misaligned_rows}) {
      expect_cpus_bits(pairing.in({.m = 270, .n = 292, .k = 1111, .a = storage}), 150);
    }
    for (const DType output : pairing.outputs()) {
      SampleSpec spec = pairing.in({.m = 300, .n = 296, .k = 200, .values = Values::special});
      spec.output = output;
      spec.bias = pairing.biases(output).back();
      expect_cpus_bits(spec, 60, 4);
    }
    for (const int split_k : {2, 16}) {
      expect_cpus_bits(
          pairing.in({.m = 20, .n = 70, .k = 3000, .values = Values::spread, .split_k = split_k}), 60);
      expect_cpus_bits(pairing.in({.m = 270, .n = 292, .k = 2100, .split_k = split_k}), 60, 8);
    }
  }
}

TEST_F(GpuPlans, AgreeForEveryPairOfScales) {
  for (const Pairing& pairing : {Pairing{DType::e4m3, DType::e4m3, core::widening_for(arithmetic())},
                                 Pairing{DType::i8, DType::i8}, Pairing{DType::e4m3, DType::e4m3}}) {
    std::uint64_t seed = 0;
    for (const auto& scale_a : pairing.scalings()) {
      for (const auto& scale_b : pairing.scalings()) {
        ++seed;
        expect_cpus_bits({.m = seed % 3 == 0 ? 24 : 384,
                          .n = seed % 2 == 0 ? 512 : 424,
                          .k = 700,
                          .input = pairing.a,
                          .output = seed % 4 == 0 ? DType::bf16 : DType::f32,
                          .split_k = seed % 5 == 0 ? 2 : 1,
                          .arithmetic = pairing.arithmetic,
                          .seed = seed,
                          .scale_a = scale_a,
                          .scale_b = scale_b},
                         120, seed % 3 == 1 ? 4 : 0);
      }
    }
  }
}

// Scales move in pieces, by spans or one by one, and a tile at the edge may differ from the rest.
TEST_F(GpuPlans, AgreeForEveryLayoutOfBlockScales) {
  for (const Storage scales : {Storage::packed_columns, Storage::columns, Storage::misaligned_rows}) {
    for (const auto& [m, n] : {std::pair{512, 960}, {398, 392}, {20, 640}}) {
      for (const Scaling scale_b : {Scaling::block_128x128, Scaling::block_1x128}) {
        expect_cpus_bits({.m = m,
                          .n = n,
                          .k = 640,
                          .input = DType::e4m3,
                          .output = scales == Storage::columns ? DType::f32 : DType::bf16,
                          .scale_a = Scaling::block_1x128,
                          .scale_b = scale_b,
                          .scales = scales},
                         100, 8);
      }
    }
  }
}

TEST_F(GpuPlans, AgreeInEveryForm) {
  std::uint64_t seed = 0;
  for (const Pairing& pairing : pairings()) {
    for (const Form form : kAllForms) {
      SampleSpec spec = pairing.in({.m = is_grouped(form) ? 900 : 150,
                                    .n = 264,
                                    .k = 300,
                                    .b = ++seed % 2 == 0 ? Storage::rows : Storage::columns,
                                    .seed = seed,
                                    .form = form,
                                    .products = form == Form::dense ? 1 : 6});
      const std::vector<DType> outputs = pairing.outputs();
      spec.output = outputs[seed % outputs.size()];
      if (form != Form::dense && !is_grouped(form)) spec.repeat_b = 1 + static_cast<int>(seed % 3);
      if (spec.output != DType::i32) {
        spec.bias = pairing.biases(spec.output).back();
        spec.scale_a = spec.scale_b = pairing.scalings()[seed % pairing.scalings().size()];
      }
      expect_cpus_bits(spec, 50, seed % 2 == 0 ? 0 : 8);
    }
  }
}

// With `split_k` 4, each leaf has three runs, and its fourth is empty.
TEST_F(GpuPlans, AgreeWhereLeavesAreCutIntoRuns) {
  std::uint64_t seed = 0;
  for (const Pairing& pairing : pairings()) {
    if (pairing.a == DType::i8) continue;
    for (const auto& [k, split_k] : {std::pair{200'000, 1}, {530'000, 4}}) {
      const Form form = kAllForms[++seed % kAllForms.size()];
      for (const Form chosen : {Form::dense, form}) {
        SampleSpec spec = pairing.in({.m = 3,
                                      .n = 8,
                                      .k = k,
                                      .split_k = split_k,
                                      .seed = seed,
                                      .form = chosen,
                                      .products = chosen == Form::dense ? 1 : 2});
        spec.scale_a = spec.scale_b = pairing.scalings()[seed % pairing.scalings().size()];
        expect_cpus_bits(spec, 8, seed % 3 == 0 ? 4 : 0);
      }
    }
  }
  expect_cpus_bits({.m = 140, .n = 264, .k = 70'000, .output = DType::bf16, .bias = DType::f32}, 40, 8);
}

// As x' x has them.
TEST_F(GpuPlans, AgreeForTheTransposesOfTallMatrices) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const auto& [m, n] : {std::pair{2, 3}, {4, 4}, {7, 8}, {8, 9}}) {
      expect_cpus_bits({.m = m,
                        .n = n,
                        .k = 1001,
                        .input = dtype,
                        .output = dtype,
                        .values = Values::fine_normal,
                        .a = Storage::packed_columns,
                        .b = Storage::packed_rows},
                       kAll);
    }
  }
}

// On a few SMs, a block takes many tiles in turn.
TEST_F(GpuPlans, AgreeForRandomCalls) {
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    expect_cpus_bits(random_spec(seed, 500, arithmetic()), 20, seed % 2 == 0 ? 0 : 4);
  }
}

// Few enough launches to run under compute-sanitizer, as are those below.
TEST_F(GpuPlans, SmallSampleRunsEveryTile) {
  tiles_run.emplace();
  for (const Pairing& pairing : pairings()) {
    for (const int m : {8, 16, 32, 48, 80, 400})
      expect_cpus_bits(pairing.in({.m = m, .n = 392, .k = 1024}), kAll, 4);
  }
  if (!core::Backend::of(context()).gpu()->has_wgmma()) return;
  EXPECT_EQ(tiles_run->size(), cuda::kHopperTiles.size() + cuda::kPortableTiles.size());
}

class GpuPlanSample : public GpuPlans, public ::testing::WithParamInterface<SampleSpec> {};

INSTANTIATE_TEST_SUITE_P(
    Small, GpuPlanSample,
    ::testing::Values(
        SampleSpec{.m = 270, .n = 296, .k = 136, .output = DType::bf16, .bias = DType::f32},
        SampleSpec{.m = 270, .n = 296, .k = 136, .output = DType::bf16},
        SampleSpec{.m = 272,
                   .n = 256,
                   .k = 896,
                   .input = DType::e4m3,
                   .output = DType::bf16,
                   .scale_a = Scaling::block_1x128,
                   .scale_b = Scaling::block_128x128,
                   .scales = Storage::packed_columns},
        SampleSpec{.m = 140, .n = 296, .k = 256, .output = DType::bf16, .split_k = 16},
        SampleSpec{.m = 140,
                   .n = 150,
                   .k = 300,
                   .split_k = 32,
                   .beta = 1,
                   .a = Storage::columns,
                   .b = Storage::rows},
        SampleSpec{.m = 9, .n = 50, .k = 1100, .input = DType::f16, .split_k = 8, .c = Storage::columns},
        SampleSpec{
            .m = 70, .n = 50, .k = 300, .split_k = 2, .a = Storage::strided, .b = Storage::misaligned_rows},
        SampleSpec{.m = 300, .n = 264, .k = 136, .output = DType::bf16, .form = Form::grouped, .products = 5},
        SampleSpec{.m = 140,
                   .n = 150,
                   .k = 700,
                   .input = DType::e4m3,
                   .split_k = 2,
                   .b = Storage::rows,
                   .scale_a = Scaling::block_1x128,
                   .scale_b = Scaling::block_128x128},
        SampleSpec{.m = 70,
                   .n = 152,
                   .k = 300,
                   .input = DType::i8,
                   .scale_a = Scaling::row,
                   .form = Form::pointers,
                   .products = 3},
        SampleSpec{.m = 140,
                   .n = 152,
                   .k = 100,
                   .input = DType::f32,
                   .arithmetic = Arithmetic::hopper,
                   .form = Form::strided,
                   .products = 2},
        SampleSpec{
            .m = 140, .n = 150, .k = 301, .input = DType::f32, .a = Storage::columns, .input_b = DType::bf16},
        SampleSpec{.m = 140,
                   .n = 150,
                   .k = 301,
                   .input = DType::f64,
                   .output = DType::f64,
                   .split_k = 4,
                   .b = Storage::rows},
        SampleSpec{.m = 270, .n = 296, .k = 136, .output = DType::bf16, .beta = 1},
        SampleSpec{.m = 140, .n = 148, .k = 256, .split_k = 16, .beta = 1}));

TEST_P(GpuPlanSample, Agrees) { expect_cpus_bits(GetParam(), 24, GetParam().m > 100 ? 4 : 0); }

}  // namespace
}  // namespace repro::tests
