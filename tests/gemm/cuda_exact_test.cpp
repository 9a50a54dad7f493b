// Exact GEMM at full size, in graphs, and with any scratch.
#include <cstring>

#include "bench/harness/recomputed.hpp"
#include "kernels/arith/moduli.hpp"
#include "kernels/cuda/launch.hpp"
#include "kernels/gemm/cuda/common/launch.hpp"
#include "reference/exact_mpfr.hpp"
#include "src/core/gemm/call.hpp"
#include "src/core/gemm/plan/plan.hpp"
#include "src/support/cuda_handles.hpp"
#include "tests/support/exact_gemm_testing.hpp"

namespace repro::tests {
namespace {

using ExactGemmOnGpu = OnGpu<ExactGemmTest>;

// Drawing every element would take seconds, so each row is a window into one long line. 1% are outliers.
HostMatrix windowed_matrix(DType dtype, std::int64_t size, std::uint64_t seed) {
  constexpr std::int64_t kStarts = 200'000;
  HostMatrix line(dtype, 1, kStarts + size, Storage::rows);
  line.fill(Values::fine_normal, seed);
  for (std::int64_t i = 0; i < kStarts / 2; i += 100) line.set(0, i, 100 * value_at(line, 0, i));
  HostMatrix matrix(dtype, size, size, Storage::packed_rows);
  const std::vector<std::int64_t> starts = support::random_order(kStarts, seed);
  for (std::int64_t row = 0; row < size; ++row) {
    std::memcpy(static_cast<std::byte*>(matrix.view().data) + row * size * size_of(dtype),
                static_cast<std::byte*>(line.view().data) + starts[row] * size_of(dtype),
                size * size_of(dtype));
  }
  return matrix;
}

TEST_F(ExactGemmOnGpu, SampledOutputsAtFullSizeAreMpfrs) {
  constexpr std::int64_t kSize = 4096;
  for (const DType type : {DType::bf16, DType::f32, DType::f64}) {
    Sample sample(exact_spec({type, type}, type, {.m = kSize, .n = kSize}));
    sample.spec.k = kSize;
    sample.a = windowed_matrix(type, kSize, 1);
    sample.b = windowed_matrix(type, kSize, 2);
    sample.b.transpose();
    const HostMatrix c = PlacedSample(sample, Device::cuda).run(context());
    std::mt19937_64 engine(3);
    for (int draw = 0; draw < 600; ++draw) {
      const auto row = static_cast<std::int64_t>(draw < 4 ? draw / 2 * (kSize - 1) : engine() % kSize);
      const auto col = static_cast<std::int64_t>(draw < 4 ? draw % 2 * (kSize - 1) : engine() % kSize);
      ASSERT_EQ(c.bits(row, col),
                reference::exact_dot(reference::row_values(sample.a.view(), row),
                                     reference::row_values(sample.b.view().transposed(), col), type))
          << name(type) << " at " << row << ", " << col;
    }
  }
}

TEST_F(ExactGemmOnGpu, EachWayDecidesWhatItShould) {
  using Kind = core::ExactWay::Kind;
  constexpr int kOutputs = 256 * 256;
  const auto recomputed = [&](const Sample& sample, std::optional<core::ExactWay> way) {
    PlacedSample placed(sample, Device::cuda);
    core::Backend::of(context()).tuning.plan = way ? std::any(*way) : std::any();
    return bench::count_recomputed(context(), Device::cuda, [&] {
      EXPECT_TRUE(same_bits(placed.run(context()), cpu_result(sample, arithmetic())));
    });
  };
  for (const DType type : {DType::bf16, DType::f32, DType::f64}) {
    Sample sample(
        exact_spec({type, type}, type, {.m = 256, .n = 256, .k = 512, .values = Values::fine_normal}));
    EXPECT_GT(PlacedSample(sample, Device::cuda).scratch_size(context()).preferred_bytes, 0U)
        << "no first try";
    EXPECT_LT(recomputed(sample, std::nullopt), kOutputs / 200) << "the chosen way decides too little";
    EXPECT_LT(recomputed(sample, {{Kind::f64_cores}}), kOutputs / 200) << "f64 sums decide too little";
    EXPECT_LT(recomputed(sample, {{Kind::residues, type == DType::f64 ? 20 : 12}}), kOutputs / 200)
        << "the residues decide too little";
    EXPECT_GT(recomputed(sample, {{Kind::residues, 2}}), kOutputs * 9 / 10)
        << "too few moduli decide too much";
    EXPECT_LT(recomputed(sample, {{Kind::rows}}), kOutputs / 200) << "two words decide too little";
    sample.a.fill(NAN);
    EXPECT_EQ(recomputed(sample, {{Kind::rows}}), kOutputs) << "only integers decide a NaN";
  }
}

// Only other generations take the portable kernel for residues, and each tile stores them in its own way.
TEST_F(ExactGemmOnGpu, EveryPlanStoresEachSumsResidue) {
  constexpr int kRows = 150;
  constexpr int kCols = 272;
  constexpr int kProducts = 4;
  const Sample sample({.m = kRows,
                       .n = kCols,
                       .k = 384,
                       .input = DType::i8,
                       .output = DType::i32,
                       .values = Values::full_precision,
                       .form = Form::strided,
                       .products = kProducts});
  const HostMatrix sums = cpu_result(sample, arithmetic());
  std::vector<std::byte> expected;
  for (int line = 0; line < kProducts * kRows; ++line) {
    const int modulus = arith::kModuli.at(3 + line / kRows / 2);
    for (int col = 0; col < kCols; ++col) {
      const int remainder = static_cast<std::int32_t>(sums.bits(line, col)) % modulus;
      expected.push_back(static_cast<std::byte>((remainder + modulus) % modulus));
    }
  }
  const PlacedSample placed(sample, Device::cuda);
  Buffer residues(Device::cuda, expected.size());
  GemmProblem problem =
      core::GemmCall({placed.a_batch(), placed.b_batch(), placed.c_batch()}, {}, arithmetic()).problem();
  problem.out.c = {residues.data(), DType::i8, kCols, 1};
  problem.out.batch.stride_bytes = std::int64_t{kRows} * kCols;
  problem.moduli = {3, 2};
  const core::Gpu& gpu = *core::Backend::of(context()).gpu();
  for (const cuda::Kernel kernel : {cuda::Kernel::hopper, cuda::Kernel::portable}) {
    if (kernel == cuda::Kernel::hopper && !gpu.has_wgmma()) continue;
    int plans = 0;
    core::for_each_candidate(core::shape_of(problem), gpu, kernel, [&](const cuda::GemmPlan& plan) {
      std::vector<std::byte> stored(expected.size(), std::byte{0xFF});
      residues.write(stored);
      support::check_cuda(cuda::launch_gemm(problem, plan, nullptr, {}));
      residues.read(stored);
      EXPECT_TRUE(stored == expected) << core::describe(plan);
      ++plans;
    });
    EXPECT_GT(plans, 1);
  }
}

TEST_F(ExactGemmOnGpu, SmallSampleAgreesInEachWay) {
  for (const DType type : {DType::bf16, DType::f32, DType::f64}) {
    const Sample sample(exact_spec(
        {type, type}, type, {.m = 45, .n = type == DType::f32 ? 70 : 9, .k = 300, .values = Values::spread}));
    expect_bits(sample, cpu_result(sample, arithmetic()));
  }
}

// Each sum is its last product: the others cancel in pairs, and dwarf it. So all outputs need integers, and
// they are enough for each of the GPU's lanes to take one.
TEST_F(ExactGemmOnGpu, SmallSampleOfHardSumsFillsEveryLane) {
  using enum DType;
  constexpr std::int64_t kHalf = 10;
  const SampleSpec plain{.m = 451, .n = 333, .k = 2 * kHalf + 1, .values = Values::half_range};
  SampleSpec scaled = plain;
  scaled.alpha = 0.3;
  scaled.beta = -2;
  scaled.bias = f32;
  scaled.b = Storage::rows;
  SampleSpec grouped = plain;
  grouped.form = Form::grouped;
  grouped.products = 5;
  core::Backend::of(context()).tuning.plan = core::ExactWay{core::ExactWay::Kind::residues, 2};
  for (const SampleSpec& spec : {exact_spec({f32, f32}, f32, plain), exact_spec({f32, bf16}, f32, scaled),
                                 exact_spec({bf16, bf16}, bf16, grouped)}) {
    Sample sample(spec);
    const Sample drawn(spec);
    set_each(sample.a, [&](std::int64_t row, std::int64_t k) {
      if (k == 2 * kHalf) return row == 7 ? -HUGE_VAL : std::ldexp(1 + row % 16, -70);
      return (k < kHalf ? 1 : -1) * value_at(drawn.a, row, k % kHalf);
    });
    set_each(sample.b, [&](std::int64_t row, std::int64_t col) {
      const std::int64_t k = row % spec.k;
      return value_at(drawn.b, k >= kHalf && k < 2 * kHalf ? row - kHalf : row, col);
    });
    PlacedSample placed(sample, Device::cuda);
    const auto recomputed = bench::count_recomputed(context(), Device::cuda, [&] {
      EXPECT_TRUE(same_bits(placed.run(context()), cpu_result(sample, arithmetic()))) << describe(spec);
    });
    EXPECT_GT(recomputed, 32 * 24 * 132) << describe(spec);
  }
}

// Accepted outputs, recomputed ones with an epilogue, a batch, and groups.
std::vector<SampleSpec> exact_runtime_specs() {
  using enum DType;
  return {exact_spec({f32, f32}, f32, {.m = 300, .n = 520, .k = 260, .values = Values::fine_normal}),
          exact_spec({f64, f64}, f64,
                     {.m = 140, .n = 270, .k = 70, .values = Values::spread, .beta = 0.3, .bias = f64}),
          exact_spec({bf16, bf16}, f32, {.m = 70, .n = 90, .k = 130, .form = Form::pointers, .products = 5}),
          exact_spec({f16, f16}, f16, {.m = 300, .n = 70, .k = 130, .form = Form::grouped, .products = 5})};
}

// The scales and the outputs in doubt differ between replays, so nothing may be left from the one before.
TEST_F(ExactGemmOnGpu, AGraphReplaysWithNewInputs) {
  const support::Stream stream = support::make_stream();
  const Context gpu = Context::cuda(stream.get());
  for (const SampleSpec& spec : exact_runtime_specs()) {
    std::array samples{Sample(spec), Sample(spec)};
    samples[1].a.fill(Values::half_range, 9);
    const std::array expected{cpu_result(samples[0], arithmetic()), cpu_result(samples[1], arithmetic())};
    Sample current(spec);
    PlacedSample placed(current, Device::cuda);
    in_each_exact_way(gpu, [&] {
      placed.reset_c();
      const support::Graph graph = support::capture(stream.get(), [&] { placed.call_gemm(gpu); });
      EXPECT_TRUE(same_bits(placed.read_c(), current.c)) << "capturing ran the call";
      for (int replay = 0; replay < 6; ++replay) {
        current.a = samples[replay % 2].a;
        placed.reset_a();
        placed.reset_c();
        support::check_cuda(cudaGraphLaunch(graph.get(), stream.get()));
        ASSERT_TRUE(same_bits(placed.read_c(), expected[replay % 2]))
            << "replay " << replay << " of " << describe(spec);
      }
    });
  }
}

TEST_F(ExactGemmOnGpu, ScratchOfAnySizeFromTheMinimumGivesTheSameBits) {
  for (const SampleSpec& spec : exact_runtime_specs()) {
    const Sample sample(spec);
    const HostMatrix expected = cpu_result(sample, arithmetic());
    PlacedSample placed(sample, Device::cuda);
    const ScratchSize size = placed.scratch_size(context());
    // A way that is forced may use scratch where the usual one wants none.
    const std::size_t spare = std::max<std::size_t>(size.preferred_bytes - size.minimum_bytes, 4 << 20);
    for (const std::size_t extra : {std::size_t{0}, spare / 64, spare / 16, spare / 3, spare}) {
      // Misaligned, full of NaN, and between guards.
      constexpr std::size_t kGuard = 1001;
      const std::size_t bytes = size.minimum_bytes + extra;
      std::vector<std::byte> memory(bytes + 2 * kGuard, std::byte{0xFF});
      const Buffer scratch(Device::cuda, memory);
      const Context gpu = Context::cuda(nullptr, {Scratch{scratch.data() + kGuard, bytes}});
      in_each_exact_way(gpu, [&] {
        EXPECT_TRUE(same_bits(placed.run(gpu), expected)) << bytes << " bytes for " << describe(spec);
      });
      scratch.read(memory);
      memory.erase(memory.begin() + kGuard, memory.end() - kGuard);
      EXPECT_EQ(std::ranges::count(memory, std::byte{0xFF}), 2 * kGuard) << bytes << " bytes";
    }
  }
}

}  // namespace
}  // namespace repro::tests
