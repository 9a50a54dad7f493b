// What must not change a product's bits: the batch, the scratch, the caller's environment, and the device.
#include <set>

#include "tests/weights/weights_fixture.hpp"

namespace repro::tests {
namespace {

using WeightsInvariance = WeightsTest;
REPRO_RUN_ON_EACH_DEVICE_AND_KIND(WeightsInvariance);

TEST_P(WeightsInvariance, ARowHasTheSameBitsInAnyBatch) {
  for (const WeightFormat format : formats()) {
    const WeightsSample sample(usual_product(format, 520, device() == Device::cuda ? 136 : 18, 512));
    const HostMatrix whole = expected_result(sample, arithmetic());
    PlacedWeights placed(sample, device());
    placed.pack(context());
    WeightsSpec spec = sample.spec;
    for (const std::int64_t m :
         {1, 2, 3, 4, 5, 8, 9, 16, 17, 24, 32, 33, 48, 64, 65, 96, 128, 129, 256, 257, 520}) {
      // These are the last rows, so each has another place in each batch.
      const std::int64_t first = sample.spec.m - m;
      HostMatrix expected = sample.out;
      for (std::int64_t i = first * spec.n; i < sample.spec.m * spec.n; ++i)
        expected.set_bits(i / spec.n, i % spec.n, whole.bits(i / spec.n, i % spec.n));
      spec.m = m;
      expect_in_each_way(context(), spec, placed, expected, [&] {
        placed.out.reset();
        gemm(context(), rows_between(placed.a.view(), first, first + m), placed.packed(),
             rows_between(placed.out.view(), first, first + m));
        return placed.out.read();
      });
    }
  }
  expect_every_plan_was_reached();
}

// They have more tiles than a GPU has SMs, or go many times around its pipeline, and are too slow for the
// model.
TEST_P(WeightsInvariance, LargeLayersGiveTheBitsOfAnotherCpuContext) {
  const bool on_gpu = device() == Device::cuda;
  const Context other = Context::cpu({.threads = on_gpu ? 0 : 5});
  for (const WeightFormat format : formats()) {
    for (const auto [m, n, k] : {std::array{12, 18'000, 512}, {530, 2200, 768}, {40, 700, 7168}}) {
      WeightsSpec spec = usual_product(format, m, on_gpu ? n : n / 40, k);
      if (!of_gguf()) spec.arithmetic = arithmetic();
      if (m == 530) spec.output = spec.input;
      const WeightsSample sample(spec);
      expect_bits(sample, PlacedWeights(sample, Device::cpu).run(other));
    }
  }
  expect_every_plan_was_reached();
}

// On a GPU, each kernel may start before the one that writes its activations has ended.
TEST_P(WeightsInvariance, AProductSeesTheResultOfTheOneBefore) {
  for (const WeightFormat format : formats()) {
    WeightsSpec spec = usual_product(format, 3, 512, 512);
    spec.output = spec.input;
    spec.alpha = 0.0625;
    if (!of_gguf()) spec.arithmetic = arithmetic();
    const WeightsSample sample(spec);
    const auto back_and_forth = [](PlacedWeights& placed, const Context& on) {
      placed.a.reset();
      placed.out.reset();
      for (int turn = 0; turn < 3; ++turn) {
        placed.call(on);
        gemm(on, placed.out.view(), placed.packed(), placed.a.view(), placed.options());
      }
      return placed.a.read();
    };
    const Context cpu = Context::cpu({.threads = 1});
    PlacedWeights on_cpu(sample, Device::cpu);
    PlacedWeights placed(sample, device());
    on_cpu.pack(cpu);
    placed.pack(context());
    expect_in_each_way(context(), spec, placed, back_and_forth(on_cpu, cpu),
                       [&] { return back_and_forth(placed, context()); });
  }
  expect_every_plan_was_reached();
}

TEST_P(WeightsInvariance, TheStatedScratchIsEnough) {
  for (const WeightFormat format : formats()) {
    for (const WeightsUse use : {WeightsUse::product, WeightsUse::grouped}) {
      WeightsSpec spec = usual_product(format, 23, 20, 576);
      std::tie(spec.use, spec.split_k, spec.beta, spec.bias) = std::tuple(use, 2, 1, DType::f32);
      if (use == WeightsUse::grouped)
        std::tie(spec.matrices, spec.a) = std::tuple(5, Storage::misaligned_rows);
      const ScratchSize size = gemm_scratch_size(context(), spec.m, layout_of(spec));
      ASSERT_EQ(size.minimum_bytes > 0, device() == Device::cuda && of_gguf());
      ASSERT_GE(size.preferred_bytes, size.minimum_bytes);
      if (device() == Device::cpu) continue;

      const WeightsSample sample(spec);
      const HostMatrix expected = expected_result(sample, arithmetic());
      PlacedWeights placed(sample, device());
      // It is misaligned, and starts as NaNs.
      const Buffer scratch(device(), std::vector(size.preferred_bytes + 1, std::byte{0xFF}));
      const auto with_scratch = [&](std::size_t bytes) {
        return Context::cuda(nullptr, {.scratch = Scratch{scratch.data() + 1, bytes}});
      };
      for (const std::size_t bytes :
           std::set{size.minimum_bytes, size.preferred_bytes / 3, size.preferred_bytes}) {
        const Context small = with_scratch(bytes);
        expect_in_each_way(small, spec, placed, expected, [&] { return placed.run(small); });
      }
      if (size.minimum_bytes == 0) continue;
      EXPECT_THAT([&] { placed.run(with_scratch(size.minimum_bytes - 1)); },
                  fails_with(Status::scratch_too_small, "gemm"));
      EXPECT_TRUE(same_bits(placed.out.read(), sample.out));
    }
  }
}

TEST_P(WeightsInvariance, TheCallersRoundingModeChangesNothing) {
  for (const WeightFormat format : formats()) {
    for (const WeightsUse use : {WeightsUse::product, WeightsUse::decode}) {
      WeightsSpec spec = usual_product(format, 5, 20, 64);
      std::tie(spec.use, spec.scale_values, spec.alpha) = std::tuple(use, Values::whole_range, 0.3);
      const WeightsSample sample(spec);
      const HostMatrix expected = model_result(sample, arithmetic());
      in_each_float_environment([&] { expect_bits(sample, expected); });
    }
  }
}

TEST(WeightsOnCpu, HaveEveryArithmetic) {
  const Context cpu = Context::cpu();
  for (const WeightFormat format : kWeightFormats) {
    WeightsSpec spec = usual_product(format, 5, 20, 288);
    if (spec.traits().is_gguf()) continue;
    std::set<std::uint64_t> results;
    for (const Arithmetic arithmetic : {Arithmetic::hopper, Arithmetic::ampere, Arithmetic::ieee}) {
      spec.arithmetic = arithmetic;
      spec.values = Values::spread;
      const WeightsSample sample(spec);
      const HostMatrix expected = model_result(sample);
      results.insert(expected.fingerprint());
      for (const cpu::Target target : cpu::supported_targets()) {
        core::Backend::of(cpu).tuning.cpu_target = target;
        EXPECT_TRUE(same_bits(PlacedWeights(sample, Device::cpu).run(cpu), expected))
            << describe(spec) << "; " << name(target);
      }
    }
    EXPECT_EQ(results.size(), 3U) << "these inputs tell the orders apart";
  }
}

}  // namespace
}  // namespace repro::tests
